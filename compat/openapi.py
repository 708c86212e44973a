"""Every route, status, header and field in the old OpenAPI document is still there, and no call must say more."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from processes import call, node
from releases import Releases
from tally import Tally


class Document:
    def __init__(self, binary: Path, policy: Path) -> None:
        with node(binary, policy) as server:
            self.root = call(server.api, "GET", "/openapi.json").json()

    def resolved(self, part: Any) -> Any:
        if not isinstance(part, dict) or "$ref" not in part:
            return part
        target = self.root
        for step in part["$ref"].split("/")[1:]:
            target = target[step]
        return {**self.resolved(target), **{name: value for name, value in part.items() if name != "$ref"}}

    def facts(self) -> Iterator[str]:
        """A generated client takes its names from the schemas and the operations, so those count too."""
        yield from (f"the schema {name}" for name in self.root["components"]["schemas"])
        for path, operations in self.root["paths"].items():
            for method, operation in operations.items():
                if not isinstance(operation, dict):
                    continue
                route = f"{method.upper()} {path}"
                yield f"{route} is the operation {operation.get('operationId')}"
                for parameter in map(self.resolved, operation.get("parameters", [])):
                    yield f"{route} takes the {parameter['in']} {parameter['name']}"
                yield from self.body_facts(operation.get("requestBody", {}), f"{route} request")
                for status, response in operation["responses"].items():
                    yield f"{route} answers {status}"
                    for header in self.resolved(response).get("headers", {}):
                        yield f"{route} {status} has the header {header.lower()}"
                    yield from self.body_facts(response, f"{route} {status}")

    def body_facts(self, body: Any, place: str) -> Iterator[str]:
        for media_type, content in self.resolved(body).get("content", {}).items():
            yield from self.schema_facts(content.get("schema", {}), f"{place} {media_type} $")

    def schema_facts(self, schema: Any, place: str) -> Iterator[str]:
        schema = self.resolved(schema)
        if not isinstance(schema, dict):
            return
        yield place
        types = schema.get("type", [])
        yield from (f"{place} may be of type {name}" for name in ([types] if isinstance(types, str) else types))
        values = [schema["const"]] if "const" in schema else schema.get("enum", [])
        yield from (f"{place} may be {value!r}" for value in values)
        yield from (f"{place}.{name} is required" for name in schema.get("required", []))
        for name, field in schema.get("properties", {}).items():
            yield from self.schema_facts(field, f"{place}.{name}")
        for members in ("items", "additionalProperties"):
            yield from self.schema_facts(schema.get(members), f"{place}.*")
        for branch in (*schema.get("allOf", []), *schema.get("anyOf", []), *schema.get("oneOf", [])):
            yield from self.schema_facts(branch, place)


def demands(facts: set[str]) -> set[str]:
    return {fact for fact in facts if " request " in fact and fact.endswith(" is required")}


def check(releases: Releases, tally: Tally) -> None:
    policy = releases.old_tree / "examples/policies/api.yaml"
    old, new = (set(Document(binary, policy).facts()) for binary in (releases.old, releases.new))
    tally.expect_kept("routes, statuses, headers, fields, types and values", old - demands(old), new)
    # A request may come to need less, and never more. A new route or a new object may need what it likes.
    added = sorted(fact for fact in demands(new) - old if fact.rpartition(".")[0] in old)
    tally.expect(not added, f"fields that an old request now lacks: {added or 'none'}")
