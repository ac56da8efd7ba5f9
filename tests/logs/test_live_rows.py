"""A log that has no end cannot be refused, so its rows that are no samples are bad ones."""

import pytest

from streameval.logs import LogReader, LogSettings
from streameval.logs.values.vocabulary import Vocabulary

ROWS = "ash,ash\nash,elm\nelm,elm\n" * 3


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (ROWS + "Total,9\n", [11]),
        (ROWS + "ashashelm,ashelmelm\n", [11]),
        ("string,text\n" + ROWS, [2]),
        (ROWS + "oak,oak\n" + ROWS, []),
    ],
)
def test_totals_and_a_second_header_are_rejected(tmp_path, text, lines):
    (log := tmp_path / "a.csv").write_text("label,pred\n" + text)
    settings = LogSettings(task="multiclass", prediction=("pred",))
    (batch,) = LogReader(log, settings).batches()
    screened = Vocabulary(settings).screen(batch, "in doubt")
    assert [row.line for row in screened.rejected] == lines
