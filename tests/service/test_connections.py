"""Connections that ask for an upgrade, that say nothing, or that are slow."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from threading import Thread

import pytest
import uvicorn

import streameval as se
from tests.monitor.waiting import eventually
from tests.service.servers import Caller, command, program, service

resource = pytest.importorskip("resource")

ROW = {"score": 0.9, "label": 1}
BODY = json.dumps(ROW).encode()
POST = b"POST /api/predictions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/jsonl\r\n"
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
SIZED = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
JAVA = """
import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.*;
import java.net.http.HttpRequest.BodyPublishers;

class Post {
    public static void main(String[] url) throws Exception {
        var row = "{\\"score\\": 0.9, \\"label\\": 1}\\n";
        var client = HttpClient.newHttpClient();
        for (var body : new HttpRequest.BodyPublisher[] {
            BodyPublishers.ofString(row),
            BodyPublishers.ofString(row.repeat(20000)),
            BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(row.repeat(3).getBytes())),
        }) {
            var request = HttpRequest.newBuilder(URI.create(url[0] + "api/predictions"))
                .header("Content-Type", "application/x-ndjson").POST(body).build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
"""


def connect(caller):
    return socket.create_connection(("127.0.0.1", caller.port), 30)


def read_all(connection):
    received = b""
    with suppress(ConnectionError):
        while piece := connection.recv(1 << 16):
            received += piece
    return received


@pytest.mark.slow
def test_javas_default_client_posts(tmp_path):
    (source := tmp_path / "Post.java").write_text(JAVA)
    with service() as caller:
        line = [program("java"), "-XX:TieredStopAtLevel=1", source, caller.url]
        said = subprocess.run(line, capture_output=True, text=True, timeout=120)
        counts = [json.loads(answer).get("accepted") for answer in said.stdout.splitlines()]
        assert counts == [1, 20_000, 3], said.stdout + said.stderr
        assert caller.report()["n"] == 20_004


@pytest.mark.parametrize("piece", [1, 50, 10_000])
def test_an_upgrade_is_passed_over_however_the_requests_are_cut(piece):
    requests = POST + UPGRADE + SIZED + POST + UPGRADE + CHUNKED
    requests += POST + b"Connection: close\r\n" + SIZED
    with service() as caller, connect(caller) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(requests), piece):
            connection.sendall(requests[start : start + piece])
        assert read_all(connection).count(b'"accepted":1,') == caller.report()["n"] == 3


@pytest.mark.parametrize("body", [SIZED, CHUNKED])
def test_a_body_that_the_users_own_server_drops_is_refused(body):
    with se.Monitor(se.BinaryEvaluator()) as monitor, socket.create_server(("127.0.0.1", 0)) as own:
        server = uvicorn.Server(uvicorn.Config(monitor.asgi(intake=True), log_config=None))
        caller = Caller(f"http://127.0.0.1:{own.getsockname()[1]}/")
        (thread := Thread(target=server.run, args=[[own]], daemon=True)).start()
        with connect(caller) as connection:
            connection.sendall(POST + UPGRADE.replace(b"Upgrade,", b"Upgrade, close,") + body)
            answer = read_all(connection)
        server.should_exit = True
        thread.join()
        counted = monitor.report().n
    # A later uvicorn may keep the body.
    assert counted == 1 or (answer.startswith(b"HTTP/1.1 400") and b"--http h11" in answer)


def test_a_tunnel_and_an_endless_head_are_refused():
    with service() as caller:
        with connect(caller) as connection:
            connection.sendall(b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert read_all(connection).startswith(b"HTTP/1.1 400")
        with connect(caller) as connection, pytest.raises(ConnectionError):
            connection.sendall(POST + b"X-Long: " + b"a" * (64 << 20))
        assert not caller.send("predictions", ROW)


def test_a_peer_that_keeps_the_server_waiting_is_cut_off(monkeypatch):
    from streameval.server import connections

    monkeypatch.setattr(connections, "PEER_PATIENCE", 0.3)
    monkeypatch.setattr(connections, "READER_PATIENCE", 0.3)
    health = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
    starts = [b"", POST, health + b"\r\n" + POST, health + b"Content-Length: 99999\r\n\r\n"]
    with service() as caller, ExitStack() as stack:
        silent, *trickling = (stack.enter_context(connect(caller)) for _ in starts)
        for connection, start in zip([silent, *trickling], starts, strict=True):
            connection.sendall(start)

        def all_are_cut_off():
            for connection in list(trickling):
                try:
                    connection.sendall(b"a")
                except ConnectionError:
                    trickling.remove(connection)
            return not trickling

        eventually(all_are_cut_off)
        assert read_all(silent) == b""
        waiting = stack.enter_context(connect(caller))
        with caller.service.view():  # the server's own delay is not the peer's fault
            waiting.sendall(POST + b"Connection: close\r\n" + SIZED)
            time.sleep(1)
        assert b'"accepted":1' in read_all(waiting)


def test_a_peer_that_reads_no_answers_is_cut_off(monkeypatch):
    from streameval.reports.page.shell import PLOTLY
    from streameval.server import connections

    monkeypatch.setattr(connections, "READER_PATIENCE", 0.3)
    with service() as caller, connect(caller) as deaf:
        deaf.sendall(f"GET /{PLOTLY} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() * 10)

        def is_cut_off():
            with suppress(ConnectionError):
                return not deaf.send(b"\r\n")
            return True

        eventually(is_cut_off)


@pytest.mark.parametrize("start", [b"", pytest.param(POST + SIZED[:-5], marks=pytest.mark.slow)])
def test_more_connections_than_files_do_not_end_the_service(start, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual, 2048), most))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (usual, most))
        flags = "--state", tmp_path / "state", "--port", 0
        caller = stack.enter_context(command(*flags, preexec_fn=limit_files))
        for number in range(1100):
            stack.enter_context(connect(caller)).sendall(start)
            if number % 100 == 99:
                assert not caller.send("predictions", ROW)
        assert (caller.report()["n"], caller.process.poll()) == (11, None)
