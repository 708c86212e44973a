"""Real servers on loopback. Each one ends with its `with` block."""

from __future__ import annotations

import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

# Far more than anything takes, even on a loaded machine: it only turns a hang into a failure.
PATIENCE_SECONDS = 60
CLUSTER_SLOTS = 16_384
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("ROPELINE_")}


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


class Node(NamedTuple):
    api: int
    admin: int
    gateway: int


def call(port: int, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Answer:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    try:
        text, content_type = (None, {}) if body is None else (json.dumps(body), {"content-type": "application/json"})
        connection.request(method, path, text, {**content_type, **(headers or {})})
        response = connection.getresponse()
        received = {name.lower(): value for name, value in response.getheaders()}
        return Answer(response.status, received, response.read().decode())
    finally:
        connection.close()


def output_of(binary: Path, *arguments: str) -> str:
    """A command that fails gives no output, which then shows as all that is missing from it."""
    done = subprocess.run([binary, *arguments], env=ENVIRONMENT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(f"        {binary} {' '.join(arguments)} exited with {done.returncode}: {done.stderr.strip()}")
        return ""
    return done.stdout


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.05)


@contextmanager
def running(command: Sequence[str], ports: Sequence[int]) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log)

        def listens(port: int) -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} did not start:\n{Path(log.name).read_text()}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(f"{command[0]} listens", lambda: all(map(listens, ports)))
            yield
        finally:
            process.kill()
            process.wait()


@contextmanager
def node(binary: Path, policy: Path, store: str = "memory", more: Sequence[str] = ()) -> Iterator[Node]:
    ports = Node(*free_ports(3))
    command = [str(binary), "serve", "--policy", str(policy), "--threads", "2", *more]
    command += ["--api", f"127.0.0.1:{ports.api}", "--admin", f"127.0.0.1:{ports.admin}"]
    if "--upstream" in more:
        command += ["--listen", f"127.0.0.1:{ports.gateway}"]
    if store != "memory":
        command += ["--store", store, "--store-timeout", "30s"]
    with running(command, [ports.api, ports.admin]):
        yield ports


def redis_server(port: int, *more: str) -> list[str]:
    return ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", *more]


def ask_redis(port: int, *words: object) -> str:
    return subprocess.check_output(["redis-cli", "-h", "127.0.0.1", "-p", str(port), *map(str, words)], text=True)


@contextmanager
def redis() -> Iterator[str]:
    [port] = free_ports(1)
    with running(redis_server(port), [port]):
        yield f"redis://127.0.0.1:{port}"


@contextmanager
def cluster() -> Iterator[str]:
    """Three primaries, each with a third of the slots."""
    free = free_ports(6)
    ports, buses = free[:3], free[3:]
    with ExitStack() as stack:
        for index, (port, bus) in enumerate(zip(ports, buses)):
            command = redis_server(port, "--cluster-enabled", "yes", "--cluster-port", str(bus))
            stack.enter_context(running(command, [port]))
            first, end = (CLUSTER_SLOTS * third // 3 for third in (index, index + 1))
            ask_redis(port, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            ask_redis(port, "CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            for other, its_bus in zip(ports[:index], buses):
                ask_redis(port, "CLUSTER", "MEET", "127.0.0.1", other, its_bus)
        wait_until(
            "the cluster has formed",
            lambda: all("cluster_state:ok" in ask_redis(port, "CLUSTER", "INFO") for port in ports),
        )
        yield "redis+cluster://" + ",".join(f"127.0.0.1:{port}" for port in ports)
