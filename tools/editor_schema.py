"""The schema for a YAML editor: a whole file of variables, in which the common loose spellings are no error."""

from __future__ import annotations

import json
from collections.abc import Mapping
from itertools import count

from plugins.module_utils.operations.operation import variable_of
from plugins.module_utils.spec.schema import SCHEMA
from plugins.module_utils.spec.vocabulary import Schema

_TEMPLATE = {"type": "string", "pattern": r"\{\{"}
_LOOSE: dict[str, Schema] = {
    "reference": {"type": ["integer", "string"]},
    "cluster": {"type": ["integer", "string", "array"]},
    "template": {"type": ["integer", "string", "boolean"]},
    "size": {"type": "string", "pattern": r"^[0-9.]+ *([MGTmgt](i?[Bb]|i)?)?$"},
    "words": {"type": "string"},
    "taint": {"type": "object", "required": ["key", "effect"]},
    "version": {"type": "string", "pattern": r"^1\.\d+\.\d+"},
    "pci": {"type": "string", "pattern": "^(0x)?[0-9A-Fa-f]{4}$"},
}


def editor_schema(run_options: Mapping[str, Schema]) -> Schema:
    definitions = {"template": _TEMPLATE}
    variables = {variable_of(name): _loosened(name, item, definitions) for name, item in SCHEMA["properties"].items()}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Variables of the Ansible collection oneks.cluster",
        "type": "object",
        "properties": {**variables, **{name: {"description": o["description"]} for name, o in run_options.items()}},
        "definitions": definitions,
    }


def as_text(schema: Schema) -> str:
    """A line for each variable and each definition."""

    def lines(mapping: Schema) -> str:
        return ",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in mapping.items())

    parts = (
        f"  {json.dumps(key)}: " + (f"{{\n{lines(value)}\n  }}" if isinstance(value, dict) else json.dumps(value))
        for key, value in schema.items()
    )
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _loosened(name: str, schema: Schema, definitions: dict[str, Schema]) -> Schema:
    own = {key: value for key, value in schema.items() if not key.startswith("x-") and key != "description"}
    if "properties" in schema:
        own["properties"] = {key: _loosened(key, item, definitions) for key, item in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            own[key] = _loosened(name, schema[key], definitions)
    loose = [_LOOSE[schema["x-spelling"]]] if schema.get("x-spelling") in _LOOSE else []
    definition = {"anyOf": [own, *loose, {"$ref": "#/definitions/template"}]}
    names = (f"{name}{number or ''}" for number in count())
    name = next(item for item in names if definitions.setdefault(item, definition) == definition)
    return {"description": schema["description"], "allOf": [{"$ref": f"#/definitions/{name}"}]}
