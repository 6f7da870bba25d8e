"""Rate limits with redis-py. Each user named makes one search and one export."""

import sys
from dataclasses import dataclass

from redis import Redis, RedisCluster
from redis.backoff import NoBackoff
from redis.retry import Retry

TIMEOUT_SECONDS = 2

Client = Redis | RedisCluster


@dataclass(frozen=True)
class Decision:
    """The reply to any limit command. Waits are in seconds, and -1 is no value."""

    limited: bool
    limit: int
    remaining: int
    retry_after: int
    reset_after: int

    def headers(self) -> dict[str, int]:
        headers = {
            "X-RateLimit-Limit": self.limit,
            "X-RateLimit-Remaining": self.remaining,
        }
        if self.reset_after >= 0:
            headers["X-RateLimit-Reset"] = self.reset_after
        if self.limited and self.retry_after >= 0:
            headers["Retry-After"] = self.retry_after
        return headers


def connect(cluster: bool, address: str) -> Client:
    return (RedisCluster if cluster else Redis).from_url(
        f"redis://{address}",
        decode_responses=True,
        # In RESP2, CL.STATS is a flat list of names and values on every server.
        protocol=2,
        socket_connect_timeout=TIMEOUT_SECONDS,
        socket_timeout=TIMEOUT_SECONDS,
        # A call that is sent again may be charged twice.
        retry=Retry(NoBackoff(), retries=0),
    )


def decide(client: Client, command: str, key: str, *args: str | int) -> Decision:
    if isinstance(client, RedisCluster):
        # Otherwise each CL.ALL and CL.CHECK waits for a COMMAND GETKEYS first.
        node = client.get_node_from_key(key)
        reply = client.execute_command(command, key, *args, target_nodes=node)
    else:
        reply = client.execute_command(command, key, *args)
    return Decision(reply[0] == 1, *reply[1:5])


def search(client: Client, user: str) -> Decision:
    """A burst of two, then one every ten minutes."""
    return decide(client, "CL.TOKENBUCKET", f"search:{user}", 2, 1, "10m")


def export(client: Client, user: str) -> Decision:
    """Two an hour and ten a day. The braces keep both keys in one cluster slot."""
    hourly = (f"export:{{{user}}}:hour", "SLIDINGWINDOW", 2, "1h")
    daily = (f"export:{{{user}}}:day", "FIXEDWINDOW", 10, "1d")
    return decide(client, "CL.ALL", *hourly, "AND", *daily)


def refusals(client: Client) -> int:
    """CL.STATS has no key and counts one node's calls, so each primary is asked."""
    if isinstance(client, RedisCluster):
        nodes = [client.get_redis_connection(node) for node in client.get_primaries()]
    else:
        nodes = [client]
    replies = (node.execute_command("CL.STATS") for node in nodes)
    return sum(stats[stats.index("limited") + 1] for stats in replies)


def show(request: str, decision: Decision) -> None:
    status = 429 if decision.limited else 200
    headers = (f"{name}: {value}" for name, value in decision.headers().items())
    print(f"{request} {status}", *headers, sep=" | ")


def main() -> None:
    match sys.argv[1:]:
        case ["server" | "cluster" as mode, address, *users]:
            with connect(mode == "cluster", address) as client:
                for user in users:
                    show(f"{user} search", search(client, user))
                    show(f"{user} export", export(client, user))
                print(f"refused so far: {refusals(client)}")
        case _:
            sys.exit("usage: limit.py server|cluster HOST:PORT USER...")


if __name__ == "__main__":
    main()
