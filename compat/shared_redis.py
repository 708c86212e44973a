"""Two old nodes and two new ones share one Redis under load, and together admit exactly each limit."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from processes import Node, call, cluster, node, redis
from releases import Releases
from replays import ALGORITHMS
from tally import Tally

SYNCED_ALGORITHMS = ("token_bucket", "fixed_window", "sliding_counter")
# So long that no bucket drains a unit during a run, and a window ends in hardly any.
PERIOD = "300d"
LIMIT, USER_LIMIT, DRIFT, SLOTS, REFUNDS = 200, 50, 10, 3, 5
REQUESTS, CALLERS = 600, 16


class Result(NamedTuple):
    is_from_old: bool
    attributes: dict[str, str]
    decision: dict[str, Any]


def rule(name: str, algorithm: str, count: int = LIMIT, **more: object) -> dict[str, Any]:
    queue = {"queue": count} if algorithm == "leaky_bucket" else {}
    limit = {"rate": f"{count}/{PERIOD}", "algorithm": algorithm, **queue}
    return {"name": name, "key": name, "limits": [limit], **more}


def old_rules() -> list[dict[str, Any]]:
    return [
        *(rule(algorithm, algorithm) for algorithm in ALGORITHMS),
        *(rule(f"synced_{algorithm}", algorithm, sync={"drift": DRIFT}) for algorithm in SYNCED_ALGORITHMS),
        rule("user", "sliding_log", USER_LIMIT),
        rule("org", "token_bucket"),
        rule("site", "fixed_window", 10 * LIMIT),
        rule("slots", "sliding_counter"),
    ]


def with_endings(plain: dict[str, Any]) -> dict[str, Any]:
    """The same rule with `refund`, `concurrent` and `lockout`, none of which may stand beside `sync`."""
    if "sync" in plain:
        return plain
    slots = {"concurrent": SLOTS if plain["name"] == "slots" else REQUESTS, "lease": "10min"}
    endings = {"refund": {"status": "5xx"}, "lockout": {"after": "refusal", "for": "1h"}}
    return {**plain, "limits": [*plain["limits"], slots], **endings}


def decide(server: Node, attributes: dict[str, str]) -> dict[str, Any]:
    decision: dict[str, Any] = call(server.api, "POST", "/v1/check", {"attributes": attributes}).json()
    return decision


def admitted(results: list[Result]) -> list[Result]:
    return [result for result in results if result.decision.get("allowed")]


class Fleet:
    def __init__(self, old: list[Node], new: list[Node], tally: Tally, label: str) -> None:
        self.old, self.new, self.tally, self.label = old, new, tally, label
        self.nodes = [server for pair in zip(old, new) for server in pair]

    def expect(self, holds: bool, what: str) -> None:
        self.tally.expect(holds, f"{self.label}, {what}")

    def flood(self, name: str, attributes: Callable[[int], dict[str, str]], excess: int = 0) -> list[Result]:
        """The nodes take turns, so that the faster binary cannot use up the limit alone."""

        def send(number: int) -> Result:
            server, request = self.nodes[number % len(self.nodes)], attributes(number // len(self.nodes))
            return Result(server in self.old, request, decide(server, request))

        with ThreadPoolExecutor(CALLERS) as callers:
            results = list(callers.map(send, range(REQUESTS)))
        total, by_old = len(admitted(results)), sum(result.is_from_old for result in admitted(results))
        degraded = sum(result.decision.get("degraded") is not False for result in results)
        self.expect(
            LIMIT <= total <= LIMIT + excess and 0 < by_old < total and degraded == 0,
            f"{name}: {by_old} old + {total - by_old} new = {total} of {REQUESTS} admitted, "
            f"limit {LIMIT}{f' + {excess}' if excess else ''}, {degraded} degraded",
        )
        return results

    def flood_one_key(self, name: str, excess: int = 0) -> list[Result]:
        return self.flood(name, lambda _: {name: self.label}, excess)

    def check_several_rules(self) -> None:
        """One user sends half of the requests and meets their own limit, and the others fill the organisation's."""
        shared, busy = {"org": self.label, "site": self.label}, f"{self.label} busy"
        results = self.flood("three rules", lambda n: {"user": busy if n % 2 else f"{self.label} {n % 10}", **shared})
        by_busy = sum(result.attributes["user"] == busy for result in admitted(results))
        inspection = {"rule": "site", "attributes": shared}
        views = [call(server.admin, "POST", "/v1/inspect", inspection).json() for server in self.nodes]
        used = [view["rules"][0]["limits"][0]["used"] for view in views]
        self.expect(
            by_busy == USER_LIMIT and set(used) == {LIMIT},
            f"three rules: the busy user got {by_busy}, limit {USER_LIMIT}; the roomy rule was charged {used}",
        )

    def check_refunds_reach_old_nodes(self, algorithm: str, results: list[Result]) -> None:
        """The flood has locked the key out, which only new nodes know. A leaky bucket refunds nothing."""
        tickets = [result.decision.get("ticket") for result in admitted(results) if not result.is_from_old]
        failures = ({"ticket": ticket, "response": {"status": 500}} for ticket in tickets[-REFUNDS:])
        finished = sum(call(self.new[0].api, "POST", "/v1/finish", it).json().get("finished", 0) for it in failures)
        request = {algorithm: self.label}
        reason = decide(self.new[1], request).get("reason")
        more = sum(decide(self.old[0], request)["allowed"] for _ in range(2 * REFUNDS))
        self.expect(
            (finished, reason, more) == (REFUNDS, "lockout", 0 if algorithm == "leaky_bucket" else REFUNDS),
            f"{algorithm}: after {finished} refunds an old node admitted {more}, and a new one said {reason}",
        )

    def check_slots_bind_only_new_nodes(self) -> None:
        by_new = sum(not result.is_from_old for result in admitted(self.flood_one_key("slots")))
        self.expect(by_new == SLOTS, f"slots: new nodes admitted {by_new}, with {SLOTS} slots")


@contextmanager
def fleet(releases: Releases, store: str, new_rules: list[dict[str, Any]], tally: Tally, label: str) -> Iterator[Fleet]:
    with ExitStack() as stack:
        sides = []
        for side, binary, rules in (("old", releases.old, old_rules()), ("new", releases.new, new_rules)):
            policy = releases.scratch / f"{side}.yaml"
            policy.write_text(json.dumps({"rules": rules}))
            sides.append([stack.enter_context(node(binary, policy, store)) for _ in range(2)])
        yield Fleet(sides[0], sides[1], tally, label)


def check(releases: Releases, tally: Tally, store: str) -> None:
    with fleet(releases, store, old_rules(), tally, "one policy") as nodes:
        for algorithm in ALGORITHMS:
            nodes.flood_one_key(algorithm)
        nodes.check_several_rules()
        for algorithm in SYNCED_ALGORITHMS:
            nodes.flood_one_key(f"synced_{algorithm}", excess=len(nodes.nodes) * DRIFT)
    with fleet(releases, store, list(map(with_endings, old_rules())), tally, "new fields") as nodes:
        for algorithm in ALGORITHMS:
            nodes.check_refunds_reach_old_nodes(algorithm, nodes.flood_one_key(algorithm))
        nodes.check_several_rules()
        nodes.check_slots_bind_only_new_nodes()


def check_one_server(releases: Releases, tally: Tally) -> None:
    with redis() as url:
        check(releases, tally, url)


def check_cluster(releases: Releases, tally: Tally) -> None:
    with cluster() as url:
        check(releases, tally, url)
