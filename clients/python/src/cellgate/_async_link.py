"""asyncio calls that end by a deadline."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from redis.asyncio import Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ReadOnlyError, SlotNotCoveredError

from ._calls import MAX_WAITING, PATIENCE, RETRY_INTERVAL, Call, Server, Steps, T
from ._outage import classified, is_outage, log


def now() -> float:
    return asyncio.get_running_loop().time()


class AsyncLink:
    def __init__(self, server: Server) -> None:
        self.server = server
        self._tasks: set[asyncio.Task[Any]] = set()
        self._discovery: asyncio.Task[None] | None = None
        self._connections: list[Any] = []
        self._idle: list[Any] = []
        self._settlers = asyncio.Semaphore(MAX_WAITING // 4)
        # A call that is sent again may be charged twice.
        options: dict[str, Any] = {**server.options, "retry": Retry(NoBackoff(), 0)}
        self.client: Any
        if server.cluster:
            seeds = [ClusterNode(*seed) for seed in server.seeds]
            self.client = RedisCluster.from_url(server.url, startup_nodes=seeds, **options)
            most = options.get("max_connections", MAX_WAITING)
        else:
            # The deadline covers reads and writes, and a second timer costs a task for each.
            options["socket_timeout"] = None
            self.client = Redis.from_url(server.url, **options)
            most = self.client.connection_pool.max_connections
        # A full pool fails at once, so a burst would look like an outage.
        self._turns = asyncio.Semaphore(min(most, MAX_WAITING))

    async def run(self, steps: Steps[T], deadline: float | None = None) -> T:
        deadline = deadline or now() + self.server.timeout
        try:
            call = next(steps)
            while True:
                try:
                    reply = await self._send(call, deadline)
                except BaseException as error:
                    call = steps.throw(classified(error))
                else:
                    call = steps.send(reply)
        except StopIteration as stop:
            result: T = stop.value
            return result

    def later(self, call: Call) -> None:
        """Delivers a call that is safe to repeat, without the caller waiting."""
        self.spawn(self._insist(call, now() + PATIENCE))

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts work that outlives a caller who stops waiting, and that `close` waits for."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        for connection in self._connections:
            await connection.disconnect()
        await self.client.aclose()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Or asyncio logs it as never retrieved.

    async def _send(self, call: Call, deadline: float) -> Any:
        if now() >= deadline:
            raise TimeoutError
        try:
            async with asyncio.timeout_at(deadline), self._turns:
                if not self.server.cluster:
                    return await self._send_directly(call)
                await self.client.initialize()
                # Without a target, redis-py first asks the server where the keys are.
                target = self.client.get_node_from_key(call.key)
                return await self.client.execute_command(*call.words, target_nodes=target)
        except (TimeoutError, SlotNotCoveredError):
            # redis-py has not seen this call fail, so it would not look for a new primary.
            if self.server.cluster and (self._discovery is None or self._discovery.done()):
                self._discovery = self.spawn(self._discover())
            raise

    async def _send_directly(self, call: Call) -> Any:
        """Without the pool's locks and metrics. A connection that fails closes itself."""
        pool = self.client.connection_pool
        if not self._idle:
            self._idle.append(pool.make_connection())
            self._connections.append(self._idle[0])
        connection = self._idle.pop()
        try:
            await pool.ensure_connection(connection)
            await connection.send_command(*call.words)
            return await connection.read_response()
        except ReadOnlyError:
            # The name may now lead to a new primary.
            await connection.disconnect(nowait=True)
            for idle in self._idle:
                await idle.disconnect(nowait=True)
            raise
        finally:
            self._idle.append(connection)

    async def _discover(self) -> None:
        await self.client.initialize()
        await self.client.nodes_manager.initialize()

    async def _insist(self, call: Call, deadline: float) -> None:
        while True:
            try:
                async with self._settlers:
                    await self._send(call, min(deadline, now() + self.server.timeout))
                return
            except Exception as error:
                if not is_outage(error) or now() > deadline:
                    log.debug("could not settle a request on %r: %r", call.key, error)
                    return
            await asyncio.sleep(RETRY_INTERVAL)
