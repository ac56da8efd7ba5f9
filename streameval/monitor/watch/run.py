"""From the options of `streameval watch` to a running watch, and to its last report."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from streameval.errors import InputError, option
from streameval.evaluators.tasks import Task
from streameval.logs import LogSettings
from streameval.logs.fields import texts
from streameval.monitor.alerts.manager import Alerts
from streameval.monitor.clock import SteadyClock
from streameval.monitor.core import Core
from streameval.monitor.reference import with_reference
from streameval.monitor.sources import source_for
from streameval.monitor.sources.kafka.settings import SCHEME, KafkaSettings
from streameval.monitor.sources.sql.settings import sql_settings
from streameval.monitor.spec import WatchSpec
from streameval.monitor.store.archive import stored_settings
from streameval.monitor.store.settings import describe_differences
from streameval.monitor.watch.feed import FeedReader
from streameval.monitor.watch.loop import POLL_INTERVAL, Watch
from streameval.pipeline.dependence import widened_totals
from streameval.pipeline.intake import pointing_to_labels
from streameval.pipeline.spec import Feed
from streameval.replay.result import ReplayResult, build_result
from streameval.reports.withholding import refuse_misread


def watch(
    spec: WatchSpec,
    *,
    warn: Callable[[str], object],
    is_stopping: Callable[[], bool] = lambda: False,
    showing: Callable[[Watch], AbstractContextManager[object]] = nullcontext,
    wall: Callable[[], int] | None = None,
    kind: type[Watch] = Watch,
) -> ReplayResult | None:
    """`showing` is held while the logs are followed. A `once` that is stopped has no result."""
    if spec.task.is_known:
        spec = with_reference(spec, spec.task.make())  # which makes the labels optional
        Alerts(spec.alerting, spec.counting, spec.task.make())  # to refuse a bad rule early
    options = spec.options
    spec.check_files(filter(None, [options.source, options.labels_from, options.kafka_config]))
    kafka, sql = _kafka_settings(spec), sql_settings(options)
    with ExitStack() as stack:
        if options.labels_from is not None and Path(options.labels_from).is_file():
            stack.enter_context(pointing_to_labels([options.labels_from]))

        def feed(name: Feed, source: str, settings: LogSettings) -> FeedReader:
            new_source = partial(
                source_for,
                source,
                once=options.once,
                resumable=bool(spec.state),
                kafka=kafka,
                sql=sql[name],
                own_files=list(filter(None, [spec.outputs.rejects])),
            )
            reader = FeedReader(name, new_source, settings)
            stack.callback(lambda: list(map(warn, reader.source.close())))
            return reader

        feeds = [feed("predictions", options.source, spec.reading)] if options.source else []
        task = spec.task.make(_classes(spec, feeds[0], is_stopping) if feeds else ())
        declared = () if spec.task.name == "binary" else texts(task.classes)
        if (
            spec.task.name == "multilabel" and feeds
        ):  # so that each label keeps its place on a restart
            feeds[0].settings = replace(spec.reading, classes=declared)
        if options.labels_from is not None:
            feeds.append(feed("labels", options.labels_from, spec.reading.for_labels(declared)))
        core = Core(spec, task, wall or SteadyClock())
        stack.callback(core.close)
        if core.changed:
            warn(f"the settings have changed: {describe_differences(core.changed)}")
        keep_rejected = stack.enter_context(spec.outputs.keeping_rejects(append=bool(spec.state)))
        running = kind(spec, core, feeds, warn=warn, keep_rejected=keep_rejected)
        with showing(running):  # first, as scripts take the address from the first line
            if spec.growth_warning and (spec.state or not options.once):
                warn(spec.growth_warning)
            running.run(is_stopping)
    if options.once and is_stopping():  # a part of the log must not pass for all of it
        return None
    with running.view() as view:
        asked = replace(
            view, is_frozen=True, explain=spec.outputs.explain, since=spec.outputs.since
        )
        report = asked.report()
    if options.once:
        refuse_misread(report.cautions)
    if not spec.prints_periods:
        report.periods = None
    told = running.told(report.cautions)
    result = build_result(
        widened_totals(core.board),
        report,
        spec.outputs,
        view.grouped,
        told=told,
        sides=view.sides(),
    )
    if options.once:  # a scheduler would otherwise take the run for a success
        result.failures += core.undelivered
    return result


def _kafka_settings(spec: WatchSpec) -> KafkaSettings:
    options = spec.options
    topics = [each.startswith(SCHEME) for each in (options.source, options.labels_from) if each]
    if options.kafka_config is not None and not any(topics):
        raise InputError(f"{option('kafka_config')} needs a {SCHEME} source")
    if spec.reading.in_order and any(topics):
        raise InputError(f"a topic has no one order of rows; give {option('id')}")
    if options.partitions is not None and not all(topics):
        raise InputError(f"{option('partitions')} needs every source to be a {SCHEME} topic")
    return KafkaSettings(options.partitions, options.kafka_config)


def _classes(
    spec: WatchSpec, feed: FeedReader, is_stopping: Callable[[], bool]
) -> Sequence[Hashable]:
    """Unless the options or the state name the classes, the first rows have to."""
    named = spec.task.named_classes
    by_number = spec.task.name == "multilabel" and all(str(name).isdecimal() for name in named)
    if spec.task.name == "binary" or (named and not by_number):
        return named
    if spec.state and (stored := stored_settings(spec.state)):
        return Task.restored(stored).classes
    feed.open(None)
    while (batch := (delivery := feed.peek()).batch) is None:
        is_over = feed.source.has_ended or (spec.options.once and not feed.source.may_block)
        if is_stopping() or (is_over and not delivery.is_behind):
            raise InputError(
                f"{feed.source.name} has no rows yet to tell the classes; give {option('classes')}"
            )
        time.sleep(POLL_INTERVAL)
    assert feed.source.plan is not None
    return () if feed.source.plan.open_classes else batch.classes
