"""The hosts that an operator names."""

from __future__ import annotations

from collections.abc import Iterable

from ...cloud.snapshot import Snapshot
from ...errors import OneksError
from ...wording import did_you_mean, listed, shortened
from ..expressions.globs import matcher


def hosts_named(snapshot: Snapshot, words: Iterable[str], work: str) -> set[int]:
    """Each word is a name, a glob, an id, or an attribute and its value, as in RACK=r2. Each must find a host."""
    found: set[int] = set()
    for word in words:
        attribute, is_attribute, value = map(str.strip, word.partition("="))
        if is_attribute:
            matching, hint = _with_attribute(snapshot, attribute.upper(), value.strip("\"'"))
        else:
            hosts, matches = snapshot.hosts.values(), matcher(word)
            matching = {host.id for host in hosts if word in (host.name, str(host.id)) or matches(host.name)}
            hint = "" if matching else did_you_mean(word, (host.name for host in hosts))
        if not matching:
            which = f"{'with ' if is_attribute else ''}{shortened(word)}"
            raise OneksError(f"User {snapshot.caller.name} can see no host {which} to {work}. {hint}".strip())
        found |= matching
    return found


def _with_attribute(snapshot: Snapshot, name: str, wanted: str) -> tuple[set[int], str]:
    """The hosts, and what to say if there is none."""
    values = {host.id: host.attribute(name) for host in snapshot.hosts.values()} if name.isidentifier() else {}
    known, matches = sorted(set(values.values()) - {""}), matcher(wanted)
    hint = f"The values of {name} are {listed(known)}." if known else f"No host has the attribute {shortened(name)}."
    return {host_id for host_id, value in values.items() if value and (value == wanted or matches(value))}, hint
