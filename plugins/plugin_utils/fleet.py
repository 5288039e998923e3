"""The other hosts of a play, each of which stands for a deployment."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils.operations.operation import variable_of
from ..module_utils.spec.schema import SCHEMA, VARIABLES
from ..module_utils.wording import listed
from .variables import options_from

_IDENTITY = ("name", "owner", "api_url", "api_username")


class Fleet:
    def __init__(self, variables: Mapping[str, Any], templar: Any) -> None:
        self._variables, self._templar = variables, templar
        self.host: str = variables.get("inventory_hostname", "")

    def others(self) -> list[str]:
        """With those of the group in oneks_hosts that --limit leaves out."""
        pattern = str(self._templar.template(self._variables.get("oneks_hosts", "")))
        group = self._variables.get("groups", {}).get(pattern, [])
        hosts = [*self._variables.get("ansible_play_hosts_all", []), *(group if self.host in group else [])]
        return [str(host) for host in dict.fromkeys(hosts) if host != self.host]

    def options_of(self, host: str, options: Iterable[str]) -> dict[str, Any]:
        """As that host's own task will have them."""
        variables = {**self._variables["hostvars"].raw_get(host), **self._variables_of_the_play}
        return options_from(variables, options, self._templar.copy_with_new_env(available_variables=variables))

    def find_rival(self, task_options: Collection[str]) -> str | None:
        """A refusal, if another host describes this host's deployment differently. Each would undo the other's work."""
        if not (others := self.others()) or any(option in task_options for option in _IDENTITY):
            return None
        options = [option for option in SCHEMA["properties"] if option not in (*task_options, *_IDENTITY)]
        mine = options_from(self._variables, [*_IDENTITY, *options], self._templar)
        for host in others:
            with suppress(AnsibleError):  # That host's own task says what is wrong with its variables.
                if _identity(self.options_of(host, _IDENTITY)) != _identity(mine):
                    continue
                theirs = self.options_of(host, options)
                differing = [variable_of(option) for option in options if mine.get(option) != theirs.get(option)]
                if differing and "deployment" in theirs:
                    return (
                        f"Hosts {self.host} and {host} both describe deployment {_identity(mine)[0]}, and differ in "
                        f"{listed(differing)}. Give each host its own oneks_name."
                    )
        return None

    @cached_property
    def _variables_of_the_play(self) -> dict[str, Any]:
        """What the play, the role and the task set. hostvars lacks these."""
        of_the_host = self._variables["hostvars"].raw_get(self.host)
        return {
            name: value
            for name, value in self._variables.items()
            if name not in of_the_host or (of_the_host[name] is not value and of_the_host[name] != value)
        }


def _identity(options: Mapping[str, Any]) -> list[str]:
    name = options.get("name") or VARIABLES["name"]["default"]
    return [str(name), *(str(options.get(option)) for option in _IDENTITY[1:])]
