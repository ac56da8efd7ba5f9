"""Where `watch` gets its rows: growing files, folders, pipes, databases and Kafka topics."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from streameval.errors import InputError
from streameval.logs.sources import urls
from streameval.logs.sources.files import logs_now, needs_database
from streameval.logs.sources.queries import is_database
from streameval.monitor.sources.base import Delivery, Source
from streameval.monitor.sources.files import FileSource
from streameval.monitor.sources.folder.source import FolderSource
from streameval.monitor.sources.kafka.settings import SCHEME, KafkaSettings
from streameval.monitor.sources.pipes import PipeSource
from streameval.monitor.sources.sql.settings import SqlSettings
from streameval.monitor.sources.sql.source import SqlSource
from streameval.pipeline.outputs import FilePath

__all__ = ["Delivery", "Source", "source_for"]


def source_for(
    name: str,
    *,
    once: bool,
    resumable: bool,
    kafka: KafkaSettings,
    sql: SqlSettings | None = None,
    own_files: Iterable[FilePath] = (),
) -> Source:
    """With `once`, nothing is waited for. `resumable` says that a later run may carry on.

    `own_files` are written by this run, so they are no logs even in a folder of logs.
    """
    sql = sql or SqlSettings()
    if is_database(name, sql.query):
        return SqlSource(name, sql, once=once, resumable=resumable)
    if sql.query is not None or sql.cursor is not None:
        raise needs_database(sql.prefix + ("cursor" if sql.query is None else "query"))
    if name == "-":
        return PipeSource("standard input", sys.stdin.fileno())
    if name.startswith(SCHEME):
        if find_spec("confluent_kafka") is None:
            raise InputError("reading Kafka needs an extra: pip install 'streameval[kafka]'")
        from streameval.monitor.sources.kafka.source import KafkaSource

        return KafkaSource(name, kafka, once=once)
    path = Path(name)
    if urls.is_url(name):
        raise InputError(f"{urls.shown(name)}: watch follows local files only; try replay")
    is_pattern = not path.exists() and ("*" in name or "?" in name or bool(logs_now(name)))
    if path.is_dir() or is_pattern or name.endswith("/"):
        return FolderSource(name, own_files, once=once, resumable=resumable)
    if path.exists() and not path.is_file():
        return PipeSource(name, path)
    return FileSource(path, once=once, resumable=resumable)
