"""Keeps a module's options out of the system log and the result, since a start script or a URL may hold a secret.

`no_log` on those options would not do. Ansible would mask each of their values, such as 1, wherever it occurs,
and ansible-core 2.22 does so in all the output of the run.
"""

from __future__ import annotations

from typing import Any

from ansible.module_utils.basic import AnsibleModule


class DiscreetModule(AnsibleModule):  # type: ignore[misc]
    def log(self, msg: str, log_args: object = None) -> None:
        super().log("Invoked with options that are not logged" if log_args else msg)

    def exit_json(self, **result: Any) -> None:
        super().exit_json(invocation={}, **result)

    def fail_json(self, msg: str, **result: Any) -> None:
        super().fail_json(msg, invocation={}, **result)
