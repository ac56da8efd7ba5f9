"""The limit on the width of a table, past which merely finding its columns is slow."""

from streameval.errors import InputError

MAX_COLUMNS = 100_000


class TooLargeError(InputError):
    """Input is past a stated limit."""


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TooLargeError(f"there are more columns or fields than the limit of {MAX_COLUMNS:,}")
