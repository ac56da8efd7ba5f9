"""Take cells from typed tables: Parquet, Arrow files and data frames."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, BinaryIO, Self

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, quoted
from streameval.logs.formats.limits import check_width
from streameval.logs.settings import LogSettings
from streameval.logs.values.arrays import field_at, from_values, to_text
from streameval.logs.values.cells import Cells
from streameval.logs.values.columns import (
    WELL_KNOWN,
    Column,
    choose_columns,
    folded,
    in_file,
    requested_columns,
    stems,
    stored,
)

if TYPE_CHECKING:
    import pandas as pd
    from pyarrow import parquet

_USUAL_VALUES = 4  # in a row
_CODE_BYTES = 3
_GLANCE = 1000  # rows


@dataclass(frozen=True)
class TableLayout:
    """Where the cells of a typed table are. `text_lists` are columns that were not chosen."""

    file: str
    columns: tuple[Column, ...]
    paths: dict[int, tuple[str, ...]]
    text_lists: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, file: str, schema: pa.Schema, settings: LogSettings) -> Self:
        """Choose the columns, among them the fields of structs."""
        try:
            check_width(len(schema))
        except InputError as error:
            raise in_file(file, error) from None
        types = dict(_paths(schema))
        paths = sorted(
            (path for path, _ in _paths(schema)), key=len
        )  # so that a column's number is its place in the table
        names = [".".join(path) for path in paths]
        try:
            columns = choose_columns(names, settings)
        except InputError as error:
            raise in_file(file, error) from None
        columns = tuple(
            _with_type(column, types[paths[column.index]]) if _is_segment(column) else column
            for column in columns
            if not (column.role == "feature" and column.found and column.constant is None)
            or _is_plain(types[paths[column.index]])
        )
        for column in stored(columns):
            if column.role == "time" and _is_no_moment(schema, paths[column.index]):
                raise InputError(
                    f"{file}: column {quoted(column.name)} holds durations or numbered periods, "
                    "not times; store it as timestamps"
                )
        chosen = {each.index: paths[each.index] for each in stored(columns)}
        lists = [
            path for path in paths if _is_text_list(types[path]) and path not in chosen.values()
        ]
        return cls(file, columns, chosen, tuple(lists))

    def with_categories(self, start: pa.Table) -> Self:
        """Note the order of each column of segments that is an ordered categorical."""
        columns = list(self.columns)
        for place, column in enumerate(columns):
            if _is_segment(column):
                array = field_at(start, self.paths[column.index])
                if pa.types.is_dictionary(array.type) and array.type.ordered:
                    names = filter(None, to_text(array.dictionary).to_pylist())
                    columns[place] = replace(column, categories=tuple(names))
        return replace(self, columns=tuple(columns))

    def of_text_lists(self) -> Self:
        """The layout that takes the `text_lists` instead."""
        paths = dict(enumerate(self.text_lists))
        columns = tuple(Column("id", ".".join(path), at) for at, path in paths.items())
        return replace(self, columns=columns, paths=paths)

    def stored_names(self, *roles: str) -> list[str]:
        """The top-level columns that hold these roles, or any role."""
        chosen = [column for column in stored(self.columns) if not roles or column.role in roles]
        return list(dict.fromkeys(self.paths[column.index][0] for column in chosen))

    def cells(self, table: pa.Table, first_row: int) -> Cells:
        """The cells of some rows, the first of which has the number `first_row`."""
        arrays = {index: field_at(table, path) for index, path in self.paths.items()}
        texts = cache(lambda: [to_text(array) for array in arrays.values()])
        return Cells(
            file=self.file,
            unit="row",
            lines=np.arange(first_row, first_row + len(table)),
            arrays=arrays,
            raw=lambda row: ",".join(text[row].as_py() or "" for text in texts()),
        )


def parquet_tables(
    file: BinaryIO, layout: TableLayout, rows: int, groups: Iterable[int] | None = None
) -> Iterator[pa.Table]:
    """The chosen columns of a Parquet file, or of some of its row groups, in flat memory."""
    from pyarrow import parquet

    categories = set(layout.stored_names("label", "prediction", "by"))
    about = parquet.ParquetFile(file).metadata
    categories |= set(layout.stored_names("feature")).intersection(_repetitive_texts(about))
    flat = categories.intersection(column.path for column in about.schema)
    opened = parquet.ParquetFile(file, read_dictionary=flat, buffer_size=1 << 20, pre_buffer=False)
    names = layout.stored_names()
    for index in range(opened.num_row_groups) if groups is None else groups:
        group = opened.metadata.row_group(index)
        # Rows that hold a score for each of many classes come fewer at a time.
        chunks = map(group.column, range(group.num_columns))
        values = sum(
            each.num_values for each in chunks if each.path_in_schema.startswith((*names,))
        )
        size = max(min(rows, _USUAL_VALUES * rows * group.num_rows // max(values, 1)), 1)
        for batch in opened.iter_batches(size, [index], names, use_threads=False):
            yield pa.Table.from_batches([batch])


def _repetitive_texts(about: "parquet.FileMetaData") -> Iterator[str]:
    """Yield the columns of text that start as little more than numbers in a dictionary."""
    if not about.num_row_groups:
        return
    for chunk in map(about.row_group(0).column, range(about.num_columns)):
        is_small = chunk.total_uncompressed_size < _CODE_BYTES * chunk.num_values
        if chunk.physical_type == "BYTE_ARRAY" and is_small:
            yield chunk.path_in_schema


def frame_batches(frame: object, settings: LogSettings) -> pa.RecordBatchReader:
    """A data frame through the Arrow C stream interface."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return _from_pandas(frame, settings).to_reader()
    try:
        return pa.RecordBatchReader.from_stream(frame)
    except (pa.ArrowException, OverflowError, ValueError) as error:
        raise InputError(f"a {type(frame).__name__} is not a table: {error}") from None


def _from_pandas(frame: "pd.DataFrame", settings: LogSettings) -> pa.Table:
    """A column at a time, so that one of an odd type has no effect on the others."""
    levels = [
        (name, frame.index.get_level_values(at).to_series())
        for at, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns = [*frame.items(), *levels]
    has_time = any(folded(str(name)) in WELL_KNOWN["time"] for name, _ in columns)
    if frame.index.dtype.kind == "M" and not has_time:
        columns.append(("time", frame.index.to_series()))
    named = [(str(name), series) for name, series in columns]
    unused = _unused_objects(named, settings)
    arrays = [
        pa.nulls(len(frame)) if name in unused else _from_series(each) for name, each in named
    ]
    return pa.Table.from_arrays(arrays, [name for name, _ in named])


def _unused_objects(columns: list[tuple[str, "pd.Series"]], settings: LogSettings) -> set[str]:
    """Name the columns of Python objects, which are slow to convert, that are sure to go unread."""
    asked = [name for names in requested_columns(settings).values() for name in names]
    if settings.feature or any(name[:1].isdecimal() for name in asked):
        return set()
    if not any(s.dtype == object and len(s) > _GLANCE for _, s in columns):
        return set()
    types = [(name, _from_series(series.iloc[:_GLANCE]).type) for name, series in columns]
    try:
        read = TableLayout.of("", pa.schema(types), settings)
    except InputError:  # perhaps for a field that only later rows have
        return set()
    used = {path[0] for path in (*read.paths.values(), *read.text_lists)}
    stemmed = {folded(stem) for name in asked for stem in stems(name)}
    settled = (name for name, kind in types if kind == pa.string() or pa.types.is_struct(kind))
    return {name for name in settled if name not in used and folded(name) not in stemmed}


def _from_series(series: "pd.Series") -> pa.Array:
    """Values that Arrow lacks, or would store as mere numbers, are read as they print."""
    if series.dtype.name.startswith("Sparse"):
        series = series.sparse.to_dense()
    kind = getattr(series.dtype, "categories", series).dtype
    is_foreign = kind.name.startswith(("period", "interval"))
    if is_foreign and series.dtype.name == "category":
        return pa.array(series.cat.rename_categories(str), from_pandas=True)
    if not is_foreign:
        with suppress(pa.ArrowException, OverflowError, ValueError, TypeError):
            return pa.array(series, from_pandas=True)
    values = series.astype(object).where(series.notna(), None)
    return from_values([each.tolist() if isinstance(each, np.ndarray) else each for each in values])


def _is_no_moment(schema: pa.Schema, path: tuple[str, ...]) -> bool:
    """Whether the column holds counts that would pass for epoch times."""
    field = schema.field(schema.names.index(path[0]))
    # Unless pandas was imported, its types are known only by a note on the field.
    noted = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    is_period = getattr(field.type, "extension_name", noted) == "pandas.period"
    return is_period or bool(pa.types.is_duration(field.type))


def sliced(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Record batches as tables of at most `rows` rows."""
    for batch in batches:
        for start in range(0, len(batch), rows):
            yield pa.Table.from_batches([batch.slice(start, rows)])


def _is_segment(column: Column) -> bool:
    return column.role == "by" and column.constant is None and not column.inside


def _with_type(column: Column, kind: pa.DataType) -> Column:
    """Segments are read as text. A report's data frame gives them back the type noted here."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return replace(column, stored_type=kind)
    return column


def _is_plain(kind: pa.DataType) -> bool:
    """Whether a column may be a feature without being named."""
    return not (pa.types.is_nested(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _is_text_list(kind: pa.DataType) -> bool:
    item = getattr(kind, "value_type", None) if pa.types.is_nested(kind) else None
    return item in (pa.string(), pa.large_string(), pa.string_view())


def _paths(
    fields: Iterable[pa.Field], above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    for field in fields:
        yield (path := (*above, field.name)), field.type
        if pa.types.is_struct(field.type):
            yield from _paths(field.type, path)
