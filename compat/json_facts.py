"""JSON as a set of statements, so that a later release may add to it and nothing else."""

import json
from collections.abc import Callable, Iterator
from typing import Any


def facts(value: Any, path: str, may_vary: Callable[[str], bool] = lambda _: False) -> Iterator[str]:
    """One statement for each leaf and each list's length. Of a leaf whose path may vary, only the type is stated."""
    if isinstance(value, dict):
        for name, field in value.items():
            yield from facts(field, f"{path}.{name}", may_vary)
    elif isinstance(value, list):
        yield f"{path} has {len(value)} items"
        for index, item in enumerate(value):
            yield from facts(item, f"{path}[{index}]", may_vary)
    elif may_vary(path):
        yield f"{path} is of type {type(value).__name__}"
    else:
        yield f"{path} = {json.dumps(value)}"
