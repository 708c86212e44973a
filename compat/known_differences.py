"""Differences from the first release that were made on purpose. Each is still printed, with its reason."""

from __future__ import annotations

import re

REASONS = {
    r"GET /(healthz|readyz) 200 application/json \$\.degraded.*": (
        "the old document listed `degraded` for the probes, whose answers never had it"
    ),
    r'queue \d: header ratelimit-policy = "queue";q=5;w=3600': (
        "for a bucket whose capacity is not its rate's count, the old RateLimit-Policy stated a false rate"
    ),
}


def reason_for(fact: str) -> str | None:
    return next((reason for pattern, reason in REASONS.items() if re.fullmatch(pattern, fact)), None)
