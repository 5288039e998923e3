"""The user's own expressions. Each is parsed alone, so that it cannot escape the rules that are put around it."""

from __future__ import annotations

from collections.abc import Callable

from ... import limits
from ...findings import Findings, variable_path
from ...spec.model import Deployment
from ..expressions.rank import parse_rank
from ..expressions.requirement import parse_requirement
from ..expressions.tokens import ExpressionError
from ..filters.host_filters import filters_of, one_line

_LANGUAGES: dict[str, tuple[Callable[[str], object], str]] = {
    "requirements": (parse_requirement, 'Write it like RACK = "a" & (LEVEL > 1 | !(TIER = bronze)).'),
    "rank": (parse_rank, "Write it like FREE_CPU - RUNNING_VMS * 100."),
}


def check_expressions(deployment: Deployment, findings: Findings) -> bool:
    """Whether they can all be evaluated."""
    is_sound = True
    for group in deployment.groups:
        for key, (parse, hint) in _LANGUAGES.items():
            text, path = one_line(getattr(group.scheduling, key)), group.origin(key)
            try:
                if len(text) > (most := limits.EXPRESSION_CHARACTERS):
                    raise ExpressionError(f"it goes past the limit of {most:,} characters", most + 1)
                if text:
                    parse(text)
            except ExpressionError as error:
                findings.error("input", path, f"{variable_path(path)} has a syntax error: {error}.", hint)
                is_sound = False
    for group in deployment.groups if is_sound else ():
        path = group.origin("requirements")
        for host_filter in (host_filter for host_filter in filters_of(group) if host_filter.key == "requirements"):
            if parse_requirement(host_filter.expression).mixes_operators:
                message = "In OpenNebula & and | have equal precedence, so a | b & c means (a | b) & c."
                findings.advise("input", path, message, "Add parentheses to say what you mean.")
            if host_filter.depends_on_load:
                message = "These requirements depend on a host's load, which each new VM changes."
                findings.advise("input", path, message, "They are checked when a group is placed. Prefer rank.")
    return is_sound
