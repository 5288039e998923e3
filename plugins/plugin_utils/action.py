"""The action of every module. It gathers what only the controller has, and spares a local module its start-up."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils.cloud.client import HAS_PYONE
from ..module_utils.lifecycle.run import Run
from ..module_utils.operations.operation import Operation, variable_of
from ..module_utils.spec.schema import SCHEMA
from ..module_utils.spec.schema_errors import HAS_JSONSCHEMA

_GUEST_SCRIPTS = Path(__file__).parents[2] / "guest"
_MOST_LETTERS_SLIPPED = 2


class OperationAction(ActionBase):  # type: ignore[misc]
    OPERATION: Operation
    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        arguments = self._arguments(variables)
        if self._would_run_in_this_python(variables):
            return self._run_here(arguments)
        is_async = bool(self._task.async_val and not self._connection.has_native_async)
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=variables, wrap_async=is_async)
        if not is_async:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        return result

    def _arguments(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = _plain(self._task.args)
        if boolean(arguments.get("from_variables", False), strict=False):
            for option in self.OPERATION.options.keys() - arguments.keys():
                if (name := variable_of(option)) and name in variables:
                    value = _plain(self._templar.template(variables[name]))
                    # A survey sends an empty text for a question that was not answered.
                    arguments |= {} if value in (None, "") else {option: value}
            if "deployment" in self.OPERATION.options:
                _warn_of_misspellings(variables)
        if "guest_scripts" in self.OPERATION.options:
            arguments["guest_scripts"] = {path.stem: path.read_text("utf-8") for path in _GUEST_SCRIPTS.glob("*.sh")}
        return arguments

    def _would_run_in_this_python(self, variables: Mapping[str, Any]) -> bool:
        of_target = variables.get("ansible_delegated_vars", {}).get(self._task.delegate_to, variables)
        interpreter = str(self._templar.template(of_target.get("ansible_python_interpreter", "auto")))
        is_local = self._connection.transport == "local" and not (self._connection.become or self._task.async_val)
        return is_local and HAS_PYONE and HAS_JSONSCHEMA and interpreter in (sys.executable, "auto", "auto_silent")

    def _run_here(self, arguments: dict[str, Any]) -> dict[str, Any]:
        checked = ArgumentSpecValidator(self.OPERATION.options).validate(arguments)
        if checked.error_messages:
            return {"failed": True, "msg": f"Wrong options for {self._task.action}: {checked.errors.msg}"}
        run = Run(checked.validated_parameters, self._task.check_mode, self._show_progress)
        with self._task_environment():
            # Through JSON, as from any module, so that no text is taken for a trusted template.
            return dict(json.loads(json.dumps(self.OPERATION.outcome(run))))

    def _show_progress(self, line: str) -> None:
        if not self._task.no_log:
            Display().display(line)

    @contextmanager
    def _task_environment(self) -> Iterator[None]:
        before, added = dict(os.environ), dict[str, Any]()
        self._compute_environment_string(added)
        os.environ.update({str(key): str(value) for key, value in added.items()})
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def _plain(value: Any) -> Any:
    """Without Ansible's own types: lazy containers, tagged text and vaulted text."""
    if isinstance(value, Mapping):
        return {_plain(str(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    return json.loads(json.dumps(str(value)))


def _warn_of_misspellings(variables: Mapping[str, Any]) -> None:
    """A misspelt variable is simply absent, and the schema never sees it."""
    known = [name for option in SCHEMA["properties"] if (name := variable_of(option))]
    for name in (name for name in variables if name.startswith("oneks") and name not in known):
        # A whole word more or less, as in oneks_control_plane_vms, is another variable and no slip.
        alike = [other for other in known if abs(len(other) - len(name)) <= _MOST_LETTERS_SLIPPED]
        if (close := get_close_matches(name, alike, n=1, cutoff=0.88)) and close[0] not in variables:
            Display().warning(f"The variable {name} is not used. Did you mean {close[0]}?")
