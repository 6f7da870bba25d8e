import asyncio
import socket
import time
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Event, Thread

import pytest
import redis

from cellgate import AsyncLimiter, Concurrency, FixedWindow, Unavailable

from .servers import Node, eventually

LIMIT = FixedWindow("k", 5, "1h")


@pytest.fixture
def dead_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"redis://127.0.0.1:{bound.getsockname()[1]}"


@contextmanager
def proxy(node, on_reply):
    """Passes each reply on if `on_reply(request)` says so, and hangs up if not."""

    class Relay(BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", node.port)) as upstream:
                while request := self.request.recv(65536):
                    upstream.sendall(request)
                    reply = upstream.recv(65536)
                    if not on_reply(request):
                        return
                    self.request.sendall(reply)

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("cluster", [False, True])
def test_on_error_decides_without_redis(connect, dead_url, cluster, caplog):
    for on_error in "allow", "deny":
        limiter = connect(dead_url, on_error=on_error, cluster=cluster)
        for _ in range(3):
            decision = limiter.check(LIMIT)
            assert decision.allowed == (on_error == "allow")
            assert isinstance(decision.error, Unavailable)
            assert decision.headers() == {}
    assert len([it for it in caplog.records if it.name == "cellgate"]) == 2
    with pytest.raises(Unavailable):
        connect(dead_url, cluster=cluster).check(LIMIT)


def test_a_mistake_is_never_allowed_through(node, connect):
    with pytest.raises(redis.ResponseError, match="window"):
        connect(node.url, on_error="allow").check(FixedWindow("k", 5, "soon"))


@pytest.mark.parametrize("is_cluster", [False, True])
def test_a_wrong_password_is_never_allowed_through(node, cluster, connect, is_cluster):
    address = (cluster[0] if is_cluster else node).address
    limiter = connect(f"redis://nobody:wrong@{address}", on_error="allow", cluster=is_cluster)
    with pytest.raises(Exception, match="invalid username-password"):
        limiter.check(LIMIT)


def test_the_timeout_covers_the_handshake_and_the_call_together(node, connect):
    with proxy(node, lambda _: time.sleep(0.3) or True) as address:
        # SELECT and the call each take less than the timeout.
        assert connect(f"redis://{address}/1", on_error="deny", timeout=0.5).check(LIMIT).error


def test_the_timeout_covers_name_lookup(node, connect, monkeypatch):
    answered, lookup = Event(), socket.getaddrinfo

    def slow_lookup(_, *args, **kwargs):
        answered.wait(60)
        answered.set()
        return lookup("127.0.0.1", *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", slow_lookup)
    limiter = connect(f"redis://localhost:{node.port}", on_error="deny", timeout=0.1)
    assert limiter.check(LIMIT).error
    assert not answered.is_set()
    answered.set()


def test_a_call_whose_reply_is_lost_is_not_sent_again(node, connect):
    with proxy(node, lambda request: b"CL.ALL" not in request) as address:
        assert connect(f"redis://{address}", on_error="deny").check(LIMIT).error
    assert connect(node.url).check(LIMIT).remaining == 3


def test_a_late_reply_is_not_taken_for_the_next(node, connect):
    limiter = connect(node.url, on_error="deny", timeout=0.3)
    for _ in range(20):
        limiter.check(LIMIT)
    with node.frozen():
        assert limiter.check(LIMIT).error
    seen = []
    eventually(lambda: seen.append(limiter.check(FixedWindow("other", 777, "1h"))) or seen[-1])
    assert all(it.error or it.limit == 777 for it in seen)


def test_a_hold_that_times_out_leaves_no_lease(node, connect):
    limiter, lease = connect(node.url, on_error="allow", timeout=0.3), Concurrency("c", 1, "1h")
    eventually(lambda: not limiter.check(LIMIT, peek=True).error)
    with node.frozen(), limiter.hold(LIMIT, lease) as hold:
        assert hold.decision.error
    limiter.close()
    with connect(node.url).hold(LIMIT, lease) as hold:
        assert hold.decision.limits[0].used == 1


def test_it_follows_a_server_through_a_restart_a_demotion_and_full_memory(connect):
    with Node() as node, Node() as primary:
        limiter = connect(node.url, on_error="deny")
        for _ in range(20):
            limiter.check(LIMIT)
        node.stop()
        node.start()
        assert limiter.check(LIMIT).remaining == 4
        node.call("REPLICAOF", "127.0.0.1", primary.port)
        assert isinstance(limiter.check(LIMIT).error.__cause__, redis.ReadOnlyError)
        node.call("REPLICAOF", "NO", "ONE")
        assert limiter.check(LIMIT)
        node.call("CONFIG", "SET", "maxmemory", 1)
        full = limiter.check(FixedWindow("new", 5, "1h"))
        assert isinstance(full.error.__cause__, redis.OutOfMemoryError)


def test_asyncio_keeps_to_max_connections_and_closes_those_in_use(node):
    def connections():
        return node.call("CLIENT", "LIST").count(b"name=limiter")

    async def main():
        options = {"timeout": 60, "max_connections": 5, "client_name": "limiter"}
        limiter = AsyncLimiter(node.url, on_error="deny", **options)
        decisions = await asyncio.gather(*(limiter.check(LIMIT) for _ in range(50)))
        assert sum(decision.allowed for decision in decisions) == 5
        assert connections() == 5
        waiting = [asyncio.create_task(limiter.check(LIMIT)) for _ in range(5)]
        await asyncio.sleep(0)
        await limiter.close()
        await asyncio.gather(*waiting)
        eventually(lambda: connections() == 0)

    asyncio.run(main())
