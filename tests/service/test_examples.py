"""The newcomer's page, and the FastAPI example, run as they are written."""

import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from streameval.cli.config import read_models
from tests.monitor.waiting import eventually
from tests.ports import free_port
from tests.service.servers import (
    JSON,
    ROOT,
    Caller,
    is_listening,
    process,
    program,
    service,
)

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""


def blocks(page):
    """The language and the text of each."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_first_monitor(tmp_path):
    program("curl")
    port, ((_, start), *steps) = free_port(), blocks("first-monitor.md")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    place = {"cwd": tmp_path, "env": {"PATH": path, "no_proxy": "*"}, "stdout": subprocess.PIPE}
    with process("sh", "-c", f"exec {start.strip()} --port {port}", **place) as server:
        eventually(lambda: is_listening(port))
        for (_, step), (_, shown) in zip(steps[::2], steps[1::2], strict=True):
            with process("sh", "-c", step.replace(":8000", f":{port}"), **place) as shell:
                assert shell.communicate()[0].strip() == shown.strip()
        report = Caller(f"http://127.0.0.1:{port}/").report()
        server.send_signal(signal.SIGINT)
        assert "1,002" in server.communicate()[0]
    assert (server.returncode, round(report["metrics"]["recall"], 1)) == (0, 0.7)


def test_the_manuals_file_of_models(tmp_path):
    (path := tmp_path / "monitors.toml").write_text(text := dict(blocks("service.md"))["toml"])
    assert read_models(str(path)).keys() == tomllib.loads(text)["models"].keys()


@contextmanager
def behind_nginx(monitor, folder, without="\0"):
    """A caller of the manual's location, perhaps `without` the lines that have some text."""
    proxy = Caller(f"http://127.0.0.1:{free_port()}/monitor/")
    snippet = dict(blocks("service.md"))["nginx"].replace(":8000", f":{monitor.port}")
    location = "\n".join(line for line in snippet.splitlines() if without not in line)
    (folder / "nginx.conf").write_text(NGINX.format(port=proxy.port, location=location))
    with process(program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"):
        eventually(lambda: is_listening(proxy.port))
        yield proxy


@pytest.mark.parametrize("without", ["\0", "Host"], ids=["as shown", "without its Host"])
def test_a_page_posts_to_its_own_origin_through_nginx(without, tmp_path, monkeypatch, chromium):
    monkeypatch.setenv("STREAMEVAL_TOKEN", "write")
    monkeypatch.setenv("STREAMEVAL_READ_TOKEN", "read")
    row, token = {"score": 0.9, "label": 1}, {"Authorization": "Bearer write"}
    request = {"method": "POST", "headers": token | {"Content-Type": JSON}, "body": json.dumps(row)}
    with service() as monitor, behind_nginx(monitor, tmp_path, without) as proxy:
        with chromium.new_page() as page:
            page.goto(f"{proxy.url}healthz")
            post = "request => fetch('api/predictions', request).then(answer => answer.status)"
            assert page.evaluate(post, request) == 200
        # A browser sends no Sec-Fetch-Site to plain HTTP on another machine.
        own = proxy.post("predictions", row, Origin=f"http://127.0.0.1:{proxy.port}", **token)
        assert own[0] == (403 if without == "Host" else 200)
        for site in ({}, {"Sec_Fetch_Site": "same-site"}):
            other = proxy.post("predictions", row, Origin="http://other.example", **site, **token)
            assert other[0] == 403


@pytest.mark.slow
def test_four_workers_log_through_nginx_under_a_prefix(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMEVAL_TOKEN", "write")
    monkeypatch.setenv("STREAMEVAL_READ_TOKEN", "read")
    rng = np.random.default_rng(0)
    amounts = rng.uniform(0, 1000, 200)
    truths = (rng.random(200) < amounts / 1000).tolist()
    model = Caller(f"http://127.0.0.1:{free_port()}/")

    def post(path, **body):
        return model.request("POST", path, json.dumps(body), Content_Type=JSON)[2]

    with service(by="country") as monitor, ThreadPoolExecutor(8) as pool:
        app = "uvicorn", "scripts.fastapi_example:app", "--workers", 4, "--port", model.port
        with behind_nginx(monitor, tmp_path) as proxy:
            options = {"env": {"MONITOR_URL": proxy.url}, "stderr": subprocess.PIPE}
            with process(sys.executable, "-m", *app, "--no-access-log", **options) as workers:
                for _ in range(4):
                    assert any("startup complete" in line for line in workers.stderr)
                eventually(lambda: is_listening(model.port))
                asked = pool.map(
                    lambda n: post("score", id=str(n), amount=amounts[n], country="DE"), range(200)
                )
                scores = [json.loads(answer)["risk"] for answer in asked]
                list(pool.map(lambda n: post("outcome", id=str(n), fraud=truths[n]), range(200)))
            report = proxy.report(Authorization="Bearer read")
            assert proxy.status("") == 401
            assert proxy.status("page.json", Authorization="Bearer read") == 200
    assert report["labels"]["matched"] == 200
    assert report["metrics"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(truths, scores))
