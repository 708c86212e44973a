#!/usr/bin/env python3
"""Prints access.log: one made-up hour of a small shop, the same on every run.

Shoppers browse and sign in. Apps poll the API, and a warehouse syncs its stock in honest bursts. At 09:14 a scraper
walks the catalogue, and at 09:41 three addresses guess passwords. All addresses are in the ranges kept for
documentation.
"""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

START = datetime(2026, 3, 2, 9, 0, tzinfo=timezone.utc)
MINUTE = 60
HOUR = 60 * MINUTE

dice = random.Random(1)


class Request(NamedTuple):
    second: float
    ip: str
    target: str
    method: str = "GET"
    status: int = 200


def shopper(ip: str) -> Iterator[Request]:
    second = dice.uniform(-3 * MINUTE, HOUR)
    if dice.random() < 0.3:
        for status in [401] * dice.choice([0, 0, 0, 1, 2]) + [302]:
            second += dice.uniform(4, 12)
            yield Request(second, ip, "/login", "POST", status)
    pause = dice.uniform(5, 40)
    for _ in range(1 + int(dice.expovariate(1 / 5))):
        second += dice.expovariate(1 / pause)
        yield Request(second, ip, dice.choice(["/", "/cart", "/search", f"/item/{dice.randint(1, 400)}"]))


def app(ip: str) -> Iterator[Request]:
    key = f"demo{dice.getrandbits(48):012x}"
    for second in range(dice.randrange(10 * MINUTE), HOUR, dice.randint(12, 30) * MINUTE):
        for call in range(dice.randint(1, 9)):
            yield Request(second + call / 2, ip, f"/api/orders?key={key}")


def warehouse(ip: str) -> Iterator[Request]:
    for second in range(5 * MINUTE, HOUR, 15 * MINUTE):
        for call in range(dice.randint(30, 44)):
            yield Request(second + call / 6, ip, "/api/stock?key=demo-warehouse-7c41", "PUT")


def scraper(ip: str) -> Iterator[Request]:
    second = 14.0 * MINUTE
    for item in range(1, 401):
        second += dice.uniform(0.6, 1.0)
        yield Request(second, ip, f"/item/{item}")


def password_guesser(ip: str) -> Iterator[Request]:
    second = 41.0 * MINUTE
    for _ in range(dice.randint(55, 80)):
        second += dice.uniform(2, 5)
        yield Request(second, ip, "/login", "POST", 401)


def traffic() -> Iterator[Request]:
    for host in range(1, 241):
        yield from shopper(f"192.0.2.{host}")
    for host in range(20, 34):
        yield from app(f"198.51.100.{host}")
    yield from warehouse("198.51.100.7")
    yield from scraper("203.0.113.50")
    for host in (201, 202, 203):
        yield from password_guesser(f"203.0.113.{host}")


def common_log_line(request: Request) -> str:
    time = (START + timedelta(seconds=request.second)).strftime("%d/%b/%Y:%H:%M:%S %z")
    size = dice.randint(200, 9000)
    return f'{request.ip} - - [{time}] "{request.method} {request.target} HTTP/1.1" {request.status} {size}'


def main() -> None:
    for request in sorted(traffic()):
        if 0 <= request.second < HOUR:
            print(common_log_line(request))


if __name__ == "__main__":
    main()
