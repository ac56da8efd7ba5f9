"""Each cell times one way of calling streameval beside its tuned sibling, or beside a peer, in the
same run. The figures are the best CPU times of several turns. A cell may take three times as long
as its sibling and as long as a peer, unless it names another target.
`python -m scripts.benchmark.matrix AREA` prints every cell of an area. The tables here have those
with a target of their own, and any that miss.
"""

import gc
from importlib import import_module

from scripts.benchmark.harness import table
from scripts.benchmark.matrix.cells import HEADER, Cell

# Each is a module with a generator `cells`.
AREAS = {
    "samples": "One sample at a time",
    "batches": "Batches",
    "queries": "Queries",
    "logs": "Log formats",
    "parts": "Reports of many parts",
    "monitors": "Monitors",
}


def measure(area: str) -> list[Cell]:
    """An area's cells, from the worst ratio down."""
    cells = import_module(f"{__name__}.{area}").cells()
    gc.freeze()  # or each of some thousand turns would first collect over all of pandas
    try:
        return sorted(cells, key=lambda cell: cell.ratio / cell.limit, reverse=True)
    finally:
        gc.unfreeze()


def main() -> None:
    for area, title in AREAS.items():
        cells = measure(area)
        shown = [cell.row() for cell in cells if cell.target is not None or not cell.is_met]
        met = sum(cell.is_met for cell in cells)
        table(f"{title}: {met} of {len(cells)} cells meet their target", HEADER, shown)
