"""Runs the installed `ropeline` beside `limits`, in memory and on Redis, and prints the figures of docs/reference/performance.md.

It needs `redis-server`, and `pip install ./bindings/python 'limits[redis]' hiredis`.
"""

from __future__ import annotations

import asyncio
import random
import socket
import statistics
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import limits
import limits.aio.storage
import limits.aio.strategies
from ropeline import Limiter

ROUNDS = 15
CALLERS = 64
# Every request is admitted, so both sides do the same work. The fixed window is the fastest strategy of `limits`.
OUR_LIMIT = "10000000/h"
ITS_LIMIT = limits.parse("10000000/hour")
# The memory store of `limits` sweeps all its keys every 10 ms, so many keys would count against it.
ONE_KEY = ["user-7"] * 50_000
MANY_KEYS = [f"user-{number}" for number in random.Random(1).choices(range(10_000), k=CALLERS * 50)]

# It makes some checks, and returns how many.
Work = Callable[[], int]


def timed(work: Work) -> tuple[float, float]:
    """The microseconds for each check: of this process's CPU, with all its threads, and by the clock."""
    cpu, wall = time.process_time(), time.perf_counter()
    checks = work()
    return (time.process_time() - cpu) / checks * 1e6, (time.perf_counter() - wall) / checks * 1e6


def compare(path: str, ours: Work, its: Work, *, also_elapsed: bool = False) -> None:
    ours(), its()
    rounds = [(timed(ours), timed(its)) for _ in range(ROUNDS)]
    for index, measure in enumerate(["CPU", "elapsed"] if also_elapsed else ["CPU"]):
        our_times, its_times = ([pair[side][index] for pair in rounds] for side in (0, 1))
        ratios = [theirs / own for own, theirs in zip(our_times, its_times)]
        print(
            f"| {path}, {measure} | {statistics.median(our_times):.3g} µs | {statistics.median(its_times):.3g} "
            f"| {statistics.median(ratios):.1f}× as fast ({min(ratios):.1f}–{max(ratios):.1f}) |",
            flush=True,
        )


def blocking_pair(limiter: Limiter, storage: limits.storage.Storage) -> list[Callable[[list[str]], int]]:
    peer = limits.strategies.FixedWindowRateLimiter(storage)

    def ours(keys: list[str]) -> int:
        for key in keys:
            if not limiter.check(key):
                raise RuntimeError("Ropeline refused a request")
        return len(keys)

    def its(keys: list[str]) -> int:
        for key in keys:
            if not peer.hit(ITS_LIMIT, key):
                raise RuntimeError("limits refused a request")
        return len(keys)

    return [ours, its]


def async_pair(limiter: Limiter, storage: limits.aio.storage.Storage) -> list[Callable[[list[str]], Awaitable[int]]]:
    peer = limits.aio.strategies.FixedWindowRateLimiter(storage)

    async def ours(keys: list[str]) -> int:
        for key in keys:
            if not await limiter.check_async(key):
                raise RuntimeError("Ropeline refused a request")
        return len(keys)

    async def its(keys: list[str]) -> int:
        for key in keys:
            if not await peer.hit(ITS_LIMIT, key):
                raise RuntimeError("limits refused a request")
        return len(keys)

    return [ours, its]


def in_memory(loop: asyncio.AbstractEventLoop) -> None:
    ours, its = blocking_pair(Limiter(OUR_LIMIT), limits.storage.MemoryStorage())
    compare("`check` in memory", lambda: ours(ONE_KEY), lambda: its(ONE_KEY))
    our_task, its_task = async_pair(Limiter(OUR_LIMIT), limits.aio.storage.MemoryStorage())
    run = loop.run_until_complete
    compare("`check_async` in memory", lambda: run(our_task(ONE_KEY)), lambda: run(its_task(ONE_KEY)))


def on_redis(loop: asyncio.AbstractEventLoop, url: str) -> None:
    # A check that Redis failed must not pass for a fast one.
    policy = {"rules": [{"name": "r", "key": "user", "limits": [OUR_LIMIT], "on_store_error": "deny"}]}
    limiter = Limiter(policy=policy, store=url, store_timeout=10)
    shares = [MANY_KEYS[caller::CALLERS] for caller in range(CALLERS)]

    ours, its = blocking_pair(limiter, limits.storage.RedisStorage(url))
    with ThreadPoolExecutor(CALLERS) as pool:
        path = f"Redis, {CALLERS} threads"
        compare(path, lambda: sum(pool.map(ours, shares)), lambda: sum(pool.map(its, shares)), also_elapsed=True)

    def as_tasks(task: Callable[[list[str]], Awaitable[int]]) -> Work:
        async def together() -> int:
            return sum(await asyncio.gather(*map(task, shares)))

        return lambda: loop.run_until_complete(together())

    storage = limits.aio.storage.RedisStorage(f"async+{url}", implementation="redispy")
    compare(f"Redis, {CALLERS} tasks", *map(as_tasks, async_pair(limiter, storage)), also_elapsed=True)


@contextmanager
def redis_server() -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("Ready to accept" in line for line in server.stdout or ()):
                raise RuntimeError("Redis did not start")
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


def main() -> None:
    print(f"| one check | Ropeline | `limits` {limits.__version__} | ratio (range) |\n|---|---|---|---|")
    loop = asyncio.new_event_loop()
    in_memory(loop)
    with redis_server() as url:
        on_redis(loop, url)


if __name__ == "__main__":
    main()
