"""A part of the schema as a Markdown table."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from plugins.module_utils.spec.vocabulary import Schema

_KINDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true or false"}
_WAYS = ("id", "name")


def section(
    title: str, keys: Mapping[str, Schema], shared: Mapping[str, Schema], about: Schema | None = None
) -> Iterator[str]:
    """A key in `shared` has a section of its own, and is only linked to."""
    yield f"## {title}\n"
    if about:
        yield f"{about['description']}\n"
    rows = list(_rows("", keys, shared))
    has_values = any(value for _key, value, _meaning in rows)
    for row in [("key", "value", "meaning"), ("---", "---", "---"), *rows]:
        yield f"| {' | '.join(row if has_values else row[::2])} |"
    yield ""


def _rows(prefix: str, keys: Mapping[str, Schema], shared: Mapping[str, Schema]) -> Iterator[tuple[str, str, str]]:
    for key, schema in keys.items():
        if shared.get(key) is schema:
            yield f"`{prefix}{key}`", "mapping", f"See [`{key}`](#{key})."
            continue
        default = f" Default: `{json.dumps(schema['default']).replace(chr(34), '')}`." if "default" in schema else ""
        yield f"`{prefix}{key}`", _kind(schema), schema["description"] + default
        inner = schema.get("items", schema)
        nested = {name: item for name, item in inner.get("properties", {}).items() if name not in _WAYS}
        yield from _rows(f"{prefix}{key}{'[]' if 'items' in schema else ''}.", nested, shared)


def _kind(schema: Schema) -> str:
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "oneOf" in schema:
        return "reference"
    if "items" in schema:
        return f"list: {_kind(schema['items'])}"
    if schema.get("x-spelling") == "size":
        return "size"
    kind = schema.get("type", "")
    return "mapping" if kind == "object" else "name or id" if isinstance(kind, list) else _KINDS.get(kind, "")
