"""The section of the worst cases."""

from datetime import tzinfo

from streameval.reports.page.cells import clock_text
from streameval.reports.sections.examples import ExamplesSection
from streameval.reports.tables import Data
from streameval.reports.text import printable


def examples_section(examples: ExamplesSection, zone: tzinfo) -> Data:
    """Give each table the class of each of its rows, since the page may be asked for one."""
    lists = {
        kind: [each | {"time": clock_text(each.get("time"), zone) or None} for each in found]
        for kind, found in examples.examples.items()
    }
    tables = []
    for kind, found in lists.items():
        alone = ExamplesSection({other: [] for other in lists} | {kind: found}, {})
        for table in alone.blocks():
            rows = [list(map(printable, row)) for row in table.rows]
            classes = [printable(str(each["class"])) for each in found if "class" in each]
            tables.append(vars(table) | {"rows": rows, "classes": classes})
    return {"id": "examples", "kind": "examples", "title": "Worst cases", "tables": tables}
