"""What the client and the webhook both need of a post."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from streameval.posting import Poster


@contextmanager
def answering_once(answer):
    """Gives a server's URL, and a future of the request's start. It hangs up without the rest."""

    def respond():
        with listener.accept()[0] as connection:
            start = connection.recv(4096)
            connection.sendall(answer)
            return start

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(30)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", pool.submit(respond)


def test_a_refusal_counts_even_if_the_body_could_not_all_be_sent():
    refusal = b"HTTP/1.1 413 No\r\nRetry-After: 2\r\nContent-Length: 3\r\n\r\nbig"
    with answering_once(refusal) as (url, _):
        answer = Poster({}, 30, uses_proxy=False).post(url, bytes(20 << 20), answer_size=10)
    assert answer == (413, 2, b"big")


@pytest.mark.parametrize("uses_proxy", [False, True])
def test_the_proxy_of_the_environment_is_used_only_if_asked(monkeypatch, uses_proxy):
    with answering_once(b"HTTP/1.1 204 Done\r\n\r\n") as (url, request):
        monkeypatch.setenv("http_proxy", url)
        monkeypatch.setenv("no_proxy", "")
        assert Poster({}, 30, uses_proxy=uses_proxy).post(f"{url}/hook", b"{}").status == 204
    target = request.result().split()[1].decode()
    assert target == (f"{url}/hook" if uses_proxy else "/hook")
