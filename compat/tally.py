"""Printing and counting results."""

from collections import Counter

from known_differences import reason_for

MOST_LISTED = 20


class Tally:
    def __init__(self) -> None:
        self.failures = 0

    def expect(self, holds: bool, what: str) -> None:
        print(f"  {'ok  ' if holds else 'FAIL'}  {what}", flush=True)
        self.failures += not holds

    def expect_kept(self, what: str, old: set[str], new: set[str]) -> None:
        """An empty `old` fails too, since it means that the old release's output was not understood."""
        lost = sorted(fact for fact in old - new if not reason_for(fact))
        self.expect(bool(old) and not lost, f"{what}: {len(old & new)} of {len(old)} kept")
        for reason, count in Counter(filter(None, map(reason_for, old - new))).items():
            print(f"          {count} changed on purpose: {reason}")
        for fact in lost[:MOST_LISTED]:
            print(f"          gone or changed: {fact}")
