"""Checks that what an earlier release offered still works, and that its nodes can share a Redis with today's."""

import argparse
import sys
import tempfile
from pathlib import Path

import command_line
import live_answers
import openapi
import replays
import shared_redis
from releases import Releases, build, extract
from tally import Tally

ROOT = Path(__file__).resolve().parent.parent
FIRST_RELEASE = "5a1cae4"
CHECKS = {
    "command-line": command_line.check,
    "openapi": openapi.check,
    "answers": live_answers.check,
    "replay": replays.check,
    "redis": shared_redis.check_one_server,
    "cluster": shared_redis.check_cluster,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/compat", description=__doc__)
    parser.add_argument("--commit", default=FIRST_RELEASE, help="the earlier release (default: %(default)s)")
    parser.add_argument("--old", type=Path, help="that commit's binary (default: build it under target/compat)")
    parser.add_argument("--new", type=Path, help="today's binary (default: build it)")
    parser.add_argument("--only", action="append", choices=CHECKS, help="run one check; repeat it for several")
    args = parser.parse_args()

    old_tree = extract(ROOT, args.commit)
    old, new = (args.old or build(old_tree)).resolve(), (args.new or build(ROOT)).resolve()
    failures = 0
    for name in args.only or CHECKS:
        print(name, flush=True)
        tally = Tally()
        with tempfile.TemporaryDirectory() as scratch:
            CHECKS[name](Releases(old, new, old_tree, Path(scratch)), tally)
        failures += tally.failures
    if failures:
        sys.exit(f"{failures} failed")
    print("all passed")


if __name__ == "__main__":
    main()
