"""Text is UTF-8 unless told. Other bytes are refused where they are read, on every route."""

import json

import pytest

import streameval as se
from streameval.errors import InputError
from streameval.logs import LogSettings
from streameval.logs.bodies import BodyReader
from streameval.monitor.sources import FileSource, PipeSource
from streameval.monitor.sources.base import Delivery
from streameval.monitor.sources.kafka.messages import MessageReader
from tests.logs.helpers import as_list, read, refusal
from tests.monitor.waiting import eventually

# In GBK the second bytes of the last two are a bar and a backslash.
CITIES = ["北京", "Oslo", "上海", "東", "運\n乗"]
TEXTS = {
    "csv": "label,score,city\n" + "".join(f'1,0.5,"{city}"\n' for city in CITIES),
    "json": "".join(
        json.dumps({"label": 1, "score": 0.5, "city": city}, ensure_ascii=False) + "\n"
        for city in CITIES
    ),
}


def cities_in(delivery):
    return [] if delivery.batch is None else as_list(delivery.batch.segments["city"])


@pytest.mark.parametrize("form", TEXTS)
def test_other_bytes_are_refused_only_where_they_are_read(write, form):
    name = write(TEXTS[form], encoding="gbk")
    assert read(name, 7, by="city", encoding="gbk").segment("city") == CITIES
    assert "column 'city'" in (message := refusal(name, by="city"))
    assert "--encoding" in message
    assert refusal(name, by="city", on_error="skip") == message
    assert read(name, by="city", on_error="skip", encoding="utf-8").segment("city") == ["Oslo"]
    log = read(write("label,score,city\n1,0.5,北京\n0,0.25,上海\n", encoding="gbk"))
    assert (log.scores, log.warnings) == ([0.5, 0.25], [])


def test_a_row_of_garbage_is_only_a_bad_row(write):
    log = read(write(b"label,score\n1,0.5\n0,\xff\n"), on_error="skip")
    assert (log.scores, [row.line for row in log.rejected]) == ([0.5], [3])


def test_a_filter_does_not_pass_over_other_bytes(write):
    with pytest.raises(InputError, match="encoding"):
        se.replay_log(write(TEXTS["csv"], encoding="gbk"), where="city!=北京")


def test_bytes_that_the_named_encoding_lacks_are_refused_too(write):
    name = write(b"label,score,a,b\n1,0.5,\xe9,\x81\n")
    assert read(name, by="a", encoding="cp1252").segment("a") == ["é"]
    assert "is not cp1252 text" in refusal(name, by="b", encoding="cp1252")


def test_a_replacement_character_in_utf8_is_text(write):
    assert read(write("label,score,a\n1,0.5,\ufffd\n"), by="a").segment("a") == ["\ufffd"]


@pytest.mark.parametrize(
    ("encoding", "by"), [("cp1252", "città"), ("cp1252", "3"), ("utf-16-le", "città")]
)
def test_a_header_in_another_encoding_is_refused(write, encoding, by):
    name = write("label,score,città\n1,0.5,Oslo\n", encoding=encoding)
    assert "--encoding" in refusal(name, by=by)


@pytest.mark.parametrize("name", ["klingon", "hex", "", 8])
def test_an_encoding_must_exist(name):
    with pytest.raises(InputError, match="--encoding takes the name"):
        LogSettings(encoding=name)


@pytest.mark.parametrize("stored", ["gbk", "utf-8-sig"])
@pytest.mark.parametrize("form", TEXTS)
def test_a_followed_file_resumes_after_any_byte(tmp_path, form, stored):
    log, position, cities = tmp_path / "log", None, []
    data = TEXTS[form].replace("label,", "étiquette,").encode(stored)
    label = "étiquette" if form == "csv" else "label"
    for size in range(4, len(data) + 1):
        log.write_bytes(data[:size])
        source = FileSource(log, once=False, resumable=True)
        source.open(LogSettings(label=label, by="city", encoding="gbk"), position)
        cities += cities_in(source.read())
        position = source.position
        source.close()
    assert cities == CITIES


@pytest.mark.parametrize("stored", ["gbk", "utf-8-sig"])
def test_a_pipe_a_topic_and_a_body(tmp_path, stored):
    settings = LogSettings(label="label", score="score", by="city", encoding="gbk")
    (tmp_path / "log").write_bytes(TEXTS["csv"].encode(stored))
    pipe, cities = PipeSource("log", tmp_path / "log"), []
    pipe.open(settings, None)
    eventually(lambda: cities.extend(cities_in(pipe.read())) or pipe.has_ended)
    assert cities == CITIES

    values = [line.encode(stored) for line in TEXTS["json"].splitlines()]
    topic, delivery = MessageReader("topic", settings), Delivery()
    topic.notice(values)
    topic.learn(final=True)
    topic.read(0, list(enumerate(values)), delivery)
    assert cities_in(delivery) == CITIES

    rows = BodyReader(settings, False, ["label", "score"]).rows(TEXTS["csv"].encode(stored), "csv")
    assert [row["city"] for row in rows] == CITIES


@pytest.mark.parametrize(("stored", "named"), [("utf-16", None), ("iso2022_jp", "iso2022_jp")])
def test_only_an_extension_of_ascii_can_be_followed(tmp_path, stored, named):
    (tmp_path / "log").write_text("label,score\n1,0.5\n", stored)
    source = FileSource(tmp_path / "log", once=True, resumable=False)
    source.open(LogSettings(encoding=named), None)
    with pytest.raises(InputError, match="replay reads it"):
        source.read()
    source.close()
