"""Says in plain words where the input departs from the schema."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ..errors import MissingLibrary
from ..findings import Finding, Path, variable_path
from ..wording import did_you_mean, listed, nearest, shortened
from .spelling import NumberForCode
from .vocabulary import Schema

try:
    from jsonschema import Draft202012Validator, ValidationError
except ImportError:
    HAS_JSONSCHEMA = False
else:
    HAS_JSONSCHEMA = True

_KINDS = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}


def schema_faults(variables: dict[str, Any], schema: Schema) -> list[Finding]:
    if not HAS_JSONSCHEMA:
        raise MissingLibrary("jsonschema")
    faults = (fault for error in Draft202012Validator(schema).iter_errors(variables) for fault in _faults(error))
    return list({(fault.path, fault.message): fault for fault in faults}.values())


def _faults(error: ValidationError) -> Iterator[Finding]:
    path: Path = tuple(error.absolute_path)
    value: Any = error.instance
    schema: Any = error.schema
    if error.validator == "additionalProperties":
        for key, guess in _unknown_keys(value, schema).items():
            hint = f"Did you mean {guess}?" if guess else f"The keys here are {listed(schema['properties'], most=30)}."
            meant = (*path, guess) if guess else None
            yield Finding(
                "input", (*path, shortened(key)), f"There is no key {shortened(key)} here.", hint, meant=meant
            )
    elif error.validator == "required":
        for key in schema["required"]:
            if key not in value and not _misspelt(key, value, schema):
                message = f"{variable_path((*path, key))} is required."
                hint = "Run oneks.cluster.discover for an example." if "deployment" in (*path, key) else "Add it."
                yield Finding("input", (*path, key), message, hint)
    elif error.validator in ("oneOf", "anyOf"):
        keys = [branch["required"][0] for branch in schema[error.validator]]
        if isinstance(value, dict) and not any(_misspelt(key, value, schema) for key in keys):
            amount = "exactly one" if error.validator == "oneOf" else "at least one"
            given = listed(key for key in keys if key in value) or "none"
            message = f"{variable_path(path)} needs {amount} of {listed(keys)}, and has {given}."
            yield Finding("input", path, message, f"Give {listed(keys, 'or')}.")
    else:
        yield Finding("input", path, *_wrong_value(str(error.validator), variable_path(path), value, schema))


def _unknown_keys(value: dict[str, Any], schema: Schema) -> dict[str, str | None]:
    known = schema.get("properties", {})
    return {key: nearest(key, known) for key in value if key not in known}


def _misspelt(key: str, value: dict[str, Any], schema: Schema) -> bool:
    """Whether the key is absent only because it is misspelt, which has its own error."""
    return key in _unknown_keys(value, schema).values()


def _wrong_value(rule: str, where: str, value: Any, schema: Schema) -> tuple[str, str]:
    if isinstance(value, NumberForCode):
        guess = f"{value:04o}" if value < 0o1000 else str(value)
        return (
            f"YAML read {where} as the number {value}, and the code's digits cannot be told from that.",
            f'Put the code in quotes, such as "{guess}".',
        )
    if rule in ("maxLength", "maxItems", "maxProperties"):
        unit = "characters" if rule == "maxLength" else "entries"
        return f"{where} has too many {unit}, and the limit is {schema[rule]:,}.", "Shorten it."
    if rule in ("minLength", "minItems"):
        return f"{where} is empty.", "Fill it in, or leave it out."
    shown = "this value" if schema.get("x-secret") and not isinstance(value, bool) else _shown(value)
    if rule == "enum":
        choices = listed(schema["enum"], "or")
        return f"{where} must be {choices}, not {shown}.", did_you_mean(str(value), schema["enum"]) or f"Use {choices}."
    if rule in ("minimum", "maximum"):
        bound = f"at {'least' if rule == 'minimum' else 'most'} {schema[rule]:,}"
        return f"{where} must be {bound}, not {shown}.", f"Use {bound}."
    if rule == "const":
        return f"{where} can only be {_shown(schema['const'])}.", "Leave it out."
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    expected = schema.get("x-expected") or listed((_KINDS[kind] for kind in kinds), "or")
    if isinstance(value, bool) and "string" in kinds:
        return f"YAML read {where} as {shown}, and it must be text.", 'Put it in quotes, such as "YES".'
    return f"{where} must be {expected}, not {shown}.", f"Give {expected}."


def _shown(value: Any) -> str:
    # A mapping, a list or a URL may hold a secret.
    if isinstance(value, (dict, list)):
        return _KINDS["object" if isinstance(value, dict) else "array"]
    if isinstance(value, str) and "://" in value:
        return "this URL"
    return shortened(json.dumps(value, ensure_ascii=False))
