"""Several models from one file."""

from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

import streameval as se
from streameval.cli import main
from streameval.cli.terminal import tell
from tests.browser import PATIENCE
from tests.monitor.waiting import eventually
from tests.service.servers import Caller, command

CONFIG = """
[models.fraud]
by = ["model"]
alert = "recall < 0.8"
threshold = 0.8
max-segments = 5
state = "state/fraud"

[models.topic]
task = "multiclass"
classes = ["a", "b"]

[models.logged]
source = "log.csv"
on_error = "stop"

[models.broken]
state = "<b>"
"""


@pytest.mark.slow
def test_one_models_failure_leaves_the_others_running(tmp_path, open_page):
    (tmp_path / "models.toml").write_text(CONFIG)
    (tmp_path / "<b>").write_text("not a folder")
    (log := tmp_path / "log.csv").write_text("score,label\n0.9,1\n")
    with command("--config", "models.toml", "--port", 0, cwd=tmp_path) as root:
        fraud, topic, logged, broken = (
            Caller(f"{root.url}models/{name}/") for name in ("fraud", "topic", "logged", "broken")
        )
        eventually(lambda: logged.status("healthz") == 200 and logged.report()["n"] == 1)
        log.write_text(log.read_text() + "oops,1\n")
        eventually(lambda: logged.status("healthz") == 503)
        assert broken.post("labels", {"id": 1, "label": 1})[0] == 503
        with se.Client(root.url, model="fraud") as client:
            client.log_predictions(range(2000), [0.7] * 2000, segment={"model": "v2"})
            client.log_labels(range(2000), [1] * 2000)
            assert client.flush()
        assert not topic.send("predictions", {"score": [0.9, 0.1], "label": "a"})
        assert (fraud.report()["confusion"]["fn"], root.status("healthz")) == (2000, 200)
        assert root.request("GET", "models/fraud")[1]["Location"] == "fraud/"
        assert root.status("", Host="other.example") == 403

        families = list(text_string_to_metric_families(root.request("GET", "metrics")[2]))
        samples = {family.name.removeprefix("streameval_"): family.samples for family in families}
        assert len(samples) == len(families)
        up = {sample.labels["model"]: sample.value for sample in samples["model_up"]}
        assert up == {"fraud": 1, "topic": 1, "logged": 0, "broken": 0}
        assert {s.labels["model"]: s.value for s in samples["labelled"]} == {
            "fraud": 2000,
            "topic": 1,
        }
        [segment] = samples["segment_labelled"]
        assert segment.labels == {"window": "all", "segment_model": "v2", "model": "fraud"}

        eventually(lambda: fraud.report()["alerts"][0]["state"] == "firing")
        page = open_page(root.url)
        assert page.locator(".pill").all_inner_texts() == ["firing", "ok", "failed", "failed"]
        assert "the state in <b>" in page.inner_text("main")
        page.click("text=topic")
        page.wait_for_selector("#windows")
        page.close()
        root.process.terminate()
        said = root.said + root.process.communicate()[1]
    assert root.process.returncode == 2
    assert "error: logged: log.csv, line 3" in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[models", "is not TOML"),
        ("port = 1\n[models.a]", "no 'port' outside"),
        ("", "a table for each model"),
        ("[models.'a/b']", "only letters"),
        ("[models.a]\nalerts = []", "did you mean 'alert'?"),
        ("[models.a]\nexact = 'no'", "must be true or false"),
        ("[models.a]\nwait = ['1d']", "must be text"),
        ("[models.a]\nalert = 'recal < 1'", "model 'a': "),
        ("[models.a]\nstate = 's'\n[models.b]\nstate = './s'", "'a' writes to ./s too"),
    ],
)
def test_a_bad_file_starts_nothing(text, message, tmp_path, capsys):
    (path := tmp_path / "models.toml").write_text(text)
    assert main(["serve", "--config", str(path), "--port", "0"]) == 2
    assert message in capsys.readouterr().err


def test_flags_of_a_model_do_not_go_with_a_file(capsys):
    assert main(["serve", "--config", "models.toml", "--by", "country"]) == 2
    assert "--by goes in a model's table" in capsys.readouterr().err


@pytest.mark.slow
def test_the_list_shows_a_missing_log_outlasts_an_outage_and_is_linked_from_a_model(
    tmp_path, chromium
):
    (tmp_path / "models.toml").write_text('[models.fraud]\nsource = "absent.csv"\n')
    with command("--config", "models.toml", "--port", 0, cwd=tmp_path) as root:
        page = chromium.new_page()
        page.set_default_timeout(PATIENCE)
        page.route("**/plotly-*.js", lambda route: route.abort())
        page.goto(root.url)
        page.wait_for_selector(".missing >> text=absent.csv is missing")
        page.route(root.url, lambda route: route.abort())
        page.wait_for_selector("text=Out of date")
        page.unroute(root.url)
        page.wait_for_selector("#status >> text=Live")
        page.click("text=fraud")
        page.wait_for_selector("h1 >> text=fraud")
        page.click("text=All models")
        page.wait_for_url(root.url)
        page.close()


def test_a_message_is_written_whole_so_that_no_model_cuts_into_it(monkeypatch):
    written = []
    monkeypatch.setattr("sys.stderr", SimpleNamespace(writelines=written.extend, flush=list))
    tell("warning", "late")
    assert written == ["warning: late\n"]
