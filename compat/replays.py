"""The old release's policies decide each request of a log as they did, and the summaries keep their figures."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from json_facts import facts
from processes import output_of
from releases import Releases
from tally import Tally

ALGORITHMS = ("token_bucket", "leaky_bucket", "fixed_window", "sliding_log", "sliding_counter")
GENERATED_REQUESTS = 3_000
# Half a minute before February 2026, so that a minute, a day and a month all end within the log.
START = 1_769_903_970
# The example log has no API keys, teams or costs, without which several example policies would meet no request.
VALUES: dict[str, Sequence[object]] = {
    "ip": ["203.0.113.7"] * 6 + ["192.0.2.9", "2001:db8:1:200::1", "2001:db8:1:2ff::2"],
    "method": ["GET", "POST", "PUT"],
    "host": ["shop.example", "other.example"],
    "path": ["/login", "/api/items", "/API//items", "/api/export", "/"],
    "header.x-api-key": [None, "k-19", "partner-key-52", "another"],
    "team": ["red", "red", "blue"],
    "model": ["large"],
    "plan": [None, None, "enterprise"],
    "counts": ["calls", "tokens"],
    "cost.tokens": [1, 700, 20_000, 100_000],
    "job": [None] * 9 + ["1"],
    "site": [None] * 3 + ["eu"],
    "trial": [None, "1"],
}


def generate_log(path: Path) -> None:
    chance, time = random.Random(1), float(START)
    with path.open("w") as log:
        for _ in range(GENERATED_REQUESTS):
            time += chance.expovariate(40)
            request = {name: chance.choice(values) for name, values in VALUES.items()}
            print(json.dumps({"time": round(time, 3), **request}), file=log)


def policies(tree: Path) -> Iterator[tuple[str, list[str]]]:
    files = [*tree.glob("examples/**/*.yaml"), *tree.glob("crates/ropeline/tests/engine/frozen/policy-1.yaml")]
    for file in sorted(files):
        if re.search(r"^rules:", file.read_text(), re.MULTILINE):
            yield str(file.relative_to(tree)), ["--policy", str(file)]
    for algorithm in ALGORITHMS:
        queue = ["--queue", "5"] if algorithm == "leaky_bucket" else []
        yield algorithm, ["--limit", "20/min", "--algorithm", algorithm, *queue]


def check(releases: Releases, tally: Tally) -> None:
    logs = [releases.old_tree / "examples/replay/access.log", releases.scratch / "generated.jsonl"]
    generate_log(logs[1])
    old_summaries: set[str] = set()
    new_summaries: set[str] = set()
    for name, policy in policies(releases.old_tree):
        old: list[dict[str, object]] = []
        new: list[dict[str, object]] = []
        sides = ((releases.old, old, old_summaries), (releases.new, new, new_summaries))
        for log in logs:
            replay = ["replay", *policy, str(log)]
            for binary, decisions, summaries in sides:
                decisions += map(json.loads, output_of(binary, *replay, "--decisions").splitlines())
                summary = json.loads(output_of(binary, *replay, "--json", "--compare", "--suggest") or "{}")
                # A later release may warn of more, and in other words.
                summary["warnings"] = type(summary.get("warnings")).__name__
                summaries.update(facts(summary, f"{name} on {log.name}: $"))
        differing = [(before, now) for before, now in zip(old, new) if not before.items() <= now.items()]
        refused = sum(not decision["allowed"] for decision in old)
        tally.expect(
            len(old) == len(new) and not differing and refused > 0,
            f"{name}: {len(old)} old decisions, {refused} of them refusals; {len(new)} new, {len(differing)} differ",
        )
        for before, now in differing[:1]:
            print(f"          old: {before}\n          new: {now}")
    tally.expect_kept("figures of --json --compare --suggest", old_summaries, new_summaries)
