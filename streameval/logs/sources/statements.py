"""Check that a user's query is one statement that only reads.

This guards against mistakes on every database, including those without read-only transactions.
"""

import re

from streameval.errors import InputError, option, quoted

_STANDARD_QUOTES = frozenset({"postgresql", "sqlite", "duckdb", "mssql", "oracle", "trino"})
_FIRST_WORDS = frozenset({"select", "with", "values", "table", "from"})
_WRITES = re.compile(
    r"(?<![\w.@$])(?<!\bas )(?:into\b|(?:delete from|update \S+(?: as)?(?: \w+)? set)\b)"
)


def checked_select(text: str, dialect: str, role: str) -> str:
    """Return the statement without any final semicolon, or refuse the option `role`.

    >>> checked_select("select ';' -- drop\\n; ", "sqlite", "query")
    "select ';' -- drop\\n"
    """
    code = _inert_parts(dialect).sub(_masked, text)
    statement, _, rest = code.partition(";")
    words = " ".join(statement.lower().split())
    first = re.search(r"\w+", words)
    if rest.replace(";", "").strip():
        fault = "it has several statements"
    elif first is None:
        fault = "it is empty"
    elif first[0] not in _FIRST_WORDS:
        fault = f"it starts with {quoted(first[0].upper())}"
    elif writes := _WRITES.search(words):
        fault = f"its {quoted(writes[0].split()[0].upper())} would write"
    else:
        return text[: len(statement)]
    raise InputError(f"{option(role)} must be one SELECT, but {fault}")


def _inert_parts(dialect: str) -> re.Pattern[str]:
    """The pattern of comments, strings and quoted names. MySQL runs a comment that has a ``!``."""
    comments = [r"--[^\n]*", r"/\*(?!M?!).*?\*/"]
    quotes = [r"`[^`]*`", r"(?<!\w)(?P<tag>\$\w*\$).*?(?P=tag)"]
    if dialect in _STANDARD_QUOTES:
        quotes += [r"\b[eE]'(?:[^'\\]|\\.|'')*'", r"'[^']*'", r'"[^"]*"']
    else:
        quotes += [r"'(?:[^'\\]|\\.)*'", r'"(?:[^"\\]|\\.)*"']
    if dialect in ("mysql", "mariadb", "bigquery"):
        comments.append(r"#[^\n]*")
    if dialect in ("mssql", "sqlite"):
        quotes.append(r"\[[^\]]*\]")
    return re.compile(f"(?P<comment>{'|'.join(comments)})|{'|'.join(quotes)}", re.DOTALL)


def _masked(part: re.Match[str]) -> str:
    filler = " " if part["comment"] else "?"
    return filler * len(part[0])
