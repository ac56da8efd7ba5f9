"""Print every cell of some areas of the matrix, or of all."""

import sys

from scripts.benchmark.harness import table
from scripts.benchmark.matrix import AREAS, measure
from scripts.benchmark.matrix.cells import HEADER

for area in sys.argv[1:] or AREAS:
    table(AREAS[area], HEADER, [cell.row() for cell in measure(area)])
