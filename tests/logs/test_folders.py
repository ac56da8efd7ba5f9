"""Folders of partitions, by path and by URL."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.logs import Block, LogSettings, sniff
from streameval.pipeline.outputs import Outputs
from tests.logs.helpers import as_list, read, refusal


@pytest.fixture
def cities(write):
    write("label,score\n1,0.1\n", "logs/city=A%2FB/day=2026-03-14/part-0.csv")
    write('{"label": 0, "score": 0.2}\n', "logs/city=New%20York/day=2026-03-15/part-0.json")
    table = pa.table({"label": [1], "score": [0.3]})
    pq.write_table(table, write(b"", "logs/city=Zürich/day=2026-03-16/part-0.parquet"))
    write("label,score\n1,0.4\n", "logs/city=__HIVE_DEFAULT_PARTITION__/day=2026-03-17/part-0.csv")
    return ["A/B", "New York", "Zürich", None]


def test_a_folders_name_is_a_column(cities, tmp_path):
    for source in ("logs", "logs/*/*/part*", f"file://{tmp_path}/logs"):
        log = read(source, by="City", time="day")
        assert (log.segment("City"), log.scores) == (cities, [0.1, 0.2, 0.3, 0.4])
        assert log.times == [1773446400 + 86400 * day for day in range(4)]
    assert "'score', 'city', 'day'" in refusal("logs", by="town")


@pytest.mark.parametrize(
    ("folder", "city"),
    [
        ("New%20York", "New York"),
        ("New%2520York", "New York"),
        ("Zürich", "Zürich"),
        ("Z%C3%BCrich", "Zürich"),
    ],
)
def test_a_partition_by_url(cities, tmp_path, folder, city):
    assert read(f"file://{tmp_path}/logs/city={folder}", by="city").segment("city") == [city]


def test_a_column_of_the_log_comes_before_its_folder(write):
    name = write("label,score,city\n1,0.5,Rome\n", "label=0/city=Oslo/a.csv")
    log = read(name, by="city")
    assert (log.labels, log.segment("city")) == ([True], ["Rome"])
    assert read(write("score\n0.5\n", "label=0/a.csv")).labels == [False]
    log = read(write("1,0.5\n0,0.25\n", "city=Oslo/a.csv"), label="1", score="2", by="city")
    assert log.segment("city") == ["Oslo", "Oslo"]


def test_a_decoder_knows_the_folder_of_a_log_that_grows():
    row = b'{"label": 1, "score": 0.5}\n'
    decoder = sniff("logs/city=Oslo/a.json", row, LogSettings(by="city"), complete=False)
    assert as_list(decoder.decode(Block(row)).segments["city"]) == ["Oslo"]
    assert not decoder.warnings


@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_is_no_heap_of_files(write, tmp_path, mark, kind):
    part = write("label,score\n1,0.9\n", "lake/t/data/city=Oslo/part-0.csv")
    write("{}", f"lake/t/{mark}")
    folders = ["lake", "lake/t", "lake/t/data/city=Oslo"]
    for source in (*folders, *(f"file://{tmp_path}/{folder}" for folder in folders)):
        message = refusal(source)
        assert kind in message
        assert "replay_log" in message
    assert read(part).scores == [0.9]


def test_a_path_and_a_url_list_the_same_logs(write, tmp_path):
    for number, name in enumerate(["a/2.csv", "a/10.csv", "metadata", "_tmp/1.csv", "a/.1.csv"]):
        write(f"label,score\n1,0.{number}\n", f"logs/{name}")
    (tmp_path / "logs/latest").symlink_to("a")
    (tmp_path / "logs/broken.csv").symlink_to("nowhere")
    assert read("logs").scores == read(f"file://{tmp_path}/logs").scores == [0, 0.1]


SECRETS = ["hunter2", "hun/ter2", "hun%2Fter2", "hun ter2@é", "hun?ter2"]


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_is_shown_of_a_url_that_is_refused(tmp_path, secret):
    for url in (
        f"nosuch://KEY:{secret}@bucket/a.csv",
        f"NOSUCH://KEY:{secret}@bucket:x/a.csv",
        f"nosuch://bucket/a.csv?token={secret}",
        f"file://KEY:{secret}@{tmp_path}/absent",
    ):
        assert "ter2" not in refusal(url)


class Bucket(BaseHTTPRequestHandler):
    """As much of S3 as it takes to read one object."""

    body = b"label,score\n1,0.5\n1,oops\n"

    def do_HEAD(self):
        self.send_response(200 if self.path == "/bucket/a.csv" else 403)
        self.send_header("Content-Length", str(len(self.body)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)


@pytest.fixture
def s3(monkeypatch):
    """The query that leads an s3:// URL to a bucket on this machine, and nowhere else."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"?scheme=http&region=us-east-1&endpoint_override=127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("secret", [*SECRETS, "12/ter2"])
def test_no_secret_is_shown_of_a_log_that_is_read(s3, secret, tmp_path):
    url = f"s3://KEY:{secret}@bucket/a.csv{s3}"
    log = read(url, on_error="skip")
    with Outputs(rejects=(rejects := tmp_path / "rejects.csv")).keeping_rejects() as keep:
        keep(log.rejected)
    assert log.scores == [0.5]
    for text in (rejects.read_text(), refusal(url), refusal(url.replace("a.csv", "b.csv"))):
        assert "s3://bucket/" in text
        assert "ter2" not in text
