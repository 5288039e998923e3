"""Reads a module's options from Ansible's variables, and notices the slips among them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

from ..module_utils.operations.groups import VM
from ..module_utils.operations.maintenance import REBALANCE, UPGRADE
from ..module_utils.operations.operation import variable_of

# Those that decide which VMs end.
_WATCHED = {"oneks_hosts", *filter(None, map(variable_of, {**VM.options, **REBALANCE.options, **UPGRADE.options}))}
_MOST_LETTERS_SLIPPED = 2
_LEAST_LIKENESS = 0.88


def options_from(variables: Mapping[str, Any], options: Iterable[str], templar: Any) -> dict[str, Any]:
    found = {}
    for option in options:
        if (name := variable_of(option)) and name in variables:
            value = plain(templar.template(variables[name]))
            # A survey sends an empty text for a question that was not answered.
            if value not in (None, ""):
                found[option] = value
            elif option == "name":
                found[option] = ""  # It still means the default name, but under it no VM may end.
    return found


def find_slips(variables: Mapping[str, Any]) -> Iterator[str]:
    """A misspelt variable is simply absent, and the schema never sees it."""
    for name in sorted(name for name in variables if name not in _WATCHED):
        meant = next((known for known in sorted(_WATCHED) if _is_near(name.lower().replace("-", "_"), known)), None)
        if meant and not _is_registered(variables[name]):
            yield f"The variable {name} is not used. Did you mean {meant}?"


def _is_registered(value: Any) -> bool:
    """A task's result, such as oneks_removal, is no input whatever its name."""
    return isinstance(value, Mapping) and "changed" in value


def _is_near(name: str, known: str) -> bool:
    # A whole word more or less, as in oneks_control_plane_vms, is another variable and no slip.
    if abs(len(name) - len(known)) > _MOST_LETTERS_SLIPPED:
        return False
    # `deployments` may be anyone's variable, and one_name one of OpenNebula's own playbooks.
    if not known.startswith("oneks") or (name.startswith("one_") and not name.startswith("one_ks")):
        return False
    # Each task asks this of every variable. Letters that the other lacks rule out most, at a fraction of the cost.
    if 2 * sum(letter in known for letter in name) < _LEAST_LIKENESS * (len(name) + len(known)):
        return False
    return sorted(name) == sorted(known) or SequenceMatcher(None, name, known).ratio() >= _LEAST_LIKENESS


def plain(value: Any) -> Any:
    """Without Ansible's own types: lazy containers, tagged text and vaulted text."""
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    return json.loads(json.dumps(str(value)))
