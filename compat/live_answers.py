"""The same calls to a server of each release get the same answers, and leave the same series of metrics."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from json_facts import facts
from processes import Answer, Node, call, free_ports, node, output_of, redis, running
from releases import Releases
from tally import Tally

POLICY = """
headers: [x-ratelimit, ietf-10]
cors_origins: ["https://shop.example"]
rules:
  - name: api
    key: user
    limits: [2/d]
    overrides: [{ match: { plan: pro }, limits: [{ rate: 9/d, algorithm: sliding_log }] }]
  - { name: budget, key: team, unit: tokens, limits: [{ rate: 100/d, algorithm: sliding_log }] }
  - { name: queue, key: job, limits: [{ rate: 1/h, algorithm: leaky_bucket, queue: 5 }] }
  - { name: trial, key: user, limits: [1/d], shadow: true }
  - { name: pages, match: { path: /shop/* }, key: path, limits: [1/d] }
"""
ADA = {"attributes": {"user": "ada"}}
# Times differ from run to run, and sentences for people may be reworded.
VARYING_FIELD = re.compile(r"(_ms|\.message|\.note|skipped\[\d+]\.reason)$")
STEADY_HEADERS = {"content-type", "cache-control", "x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-status"}
STEADY_HEADERS |= {"ratelimit-policy", "access-control-allow-origin"}


class Seen(NamedTuple):
    answers: set[str]
    commands: set[str]
    metrics: set[str]


def may_vary(path: str) -> bool:
    return VARYING_FIELD.search(path) is not None


def calls(server: Node) -> Iterator[tuple[str, Answer]]:
    api, admin, origin = server.api, server.admin, {"origin": "https://shop.example"}
    yield "a dry run", call(api, "POST", "/v1/check", {**ADA, "dry_run": True})
    for turn in (1, 2, 3):
        yield f"check {turn}", call(api, "POST", "/v1/check", ADA)
        yield f"queue {turn}", call(api, "POST", "/v1/check", {"attributes": {"job": 7}})
        yield f"auth {turn}", call(api, "GET", "/v1/auth/shop/a")
        yield f"nginx {turn}", call(api, "GET", "/v1/auth-nginx", headers={"x-forwarded-uri": "/shop/b"})
        yield f"gateway {turn}", call(server.gateway, "GET", "/shop/c", headers=origin)
    yield "no rule", call(api, "POST", "/v1/check", {"attributes": {}})
    team = {"attributes": {"team": "red"}}
    yield "too costly", call(api, "POST", "/v1/check", {**team, "cost": {"tokens": 101}})
    charge = call(api, "POST", "/v1/check", {**team, "cost": {"tokens": 60}})
    yield "a cost", charge
    refund = {**team, "amount": {"tokens": -20}, "at_ms": charge.json().get("time_ms")}
    yield "a refund", call(api, "POST", "/v1/adjust", refund)
    yield "inspect all", call(admin, "POST", "/v1/inspect", {"attributes": {"user": "ada", "team": "red"}})
    yield "inspect one", call(admin, "POST", "/v1/inspect", {**ADA, "rule": "api"})
    yield "reset", call(admin, "POST", "/v1/reset", {**team, "rule": "budget"})
    yield "an unknown rule", call(admin, "POST", "/v1/reset", {**ADA, "rule": "nothing"})
    yield "a bad cost", call(api, "POST", "/v1/check", {**ADA, "cost": -1})
    yield "an ambiguous path", call(api, "GET", "/v1/auth", headers={"x-forwarded-uri": "/shop/../a"})
    yield "a wrong type", call(api, "POST", "/v1/check", ADA, {"content-type": "text/plain"})
    yield "a wrong method", call(api, "GET", "/v1/check")
    yield "a web page", call(api, "POST", "/v1/check", ADA, origin)
    for listener, port in (("api", api), ("admin", admin)):
        for path in ("/healthz", "/readyz", "/nothing"):
            yield f"{listener} {path}", call(port, "GET", path)


def answer_facts(name: str, answer: Answer) -> Iterator[str]:
    yield f"{name}: status {answer.status}"
    for header, value in answer.headers.items():
        yield f"{name}: header {header}" + (f" = {value}" if header in STEADY_HEADERS else "")
    if answer.headers.get("content-type") == "application/json":
        yield from facts(answer.json(), f"{name}: $", may_vary)


def command_facts(binary: Path, server: Node) -> Iterator[str]:
    for command in (["inspect"], ["reset", "--rule", "api"]):
        text = output_of(binary, *command, "user=ada", "--json", "--admin", f"127.0.0.1:{server.admin}")
        yield from facts(json.loads(text or "{}"), f"{command[0]}: $", may_vary)


def metric_facts(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if line.startswith("# TYPE"):
            yield line
        elif line and not line.startswith("#"):
            labels = re.findall(r'(\w+)="([^"]*)"', line)
            shown = sorted(name if name == "version" else f"{name}={value}" for name, value in labels)
            yield f"{re.split('[{ ]', line)[0]} {shown}"


def observe(binary: Path, policy: Path, store: str, upstream: int) -> Seen:
    with node(binary, policy, store, ["--upstream", f"http://127.0.0.1:{upstream}"]) as server:
        answers = {fact for name, answer in calls(server) for fact in answer_facts(name, answer)}
        metrics = set(metric_facts(call(server.admin, "GET", "/metrics").text))
        return Seen(answers, set(command_facts(binary, server)), metrics)


def check(releases: Releases, tally: Tally) -> None:
    policy = releases.scratch / "policy.yaml"
    policy.write_text(POLICY)
    [upstream] = free_ports(1)
    web_server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(upstream)]
    with running(web_server, [upstream]), redis() as for_old, redis() as for_new:
        for store, old_url, new_url in (("memory", "memory", "memory"), ("Redis", for_old, for_new)):
            old = observe(releases.old, policy, old_url, upstream)
            new = observe(releases.new, policy, new_url, upstream)
            tally.expect_kept(f"{store}: statuses, headers and fields of answers", old.answers, new.answers)
            tally.expect_kept(f"{store}: fields of inspect and reset --json", old.commands, new.commands)
            tally.expect_kept(f"{store}: types and series of metrics", old.metrics, new.metrics)
