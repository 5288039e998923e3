"""What a VM template or vm_attributes may hold that no group of VMs can be built from, or that no plan can count."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping

from ...cloud.storage import Template
from ...cloud.template import Attributes, member_of, values_of
from ...findings import Findings, Path, variable_path
from ...spec.consistency import least_memory
from ...spec.model import Deployment, Group
from ...wording import size
from ..expressions.rank import parse_rank
from ..expressions.requirement import parse_requirement
from ..expressions.tokens import ExpressionError
from .template_rules import datastore_rule, expression_in

_NOT_PLANNED = "which the plan cannot count"
_FOR_ONE_VM = "which only one VM can have"
_REFUSED = {
    "VROUTER": "so it is for routers only",
    "VMGROUP": "and a VM can be in one VM group only, which scheduling.policy needs",
    **dict.fromkeys(("AS_UID", "AS_GID"), "which would give the VMs another owner"),
    **dict.fromkeys(("DEPLOY_ID", "NIC/IP", "NIC/IP6", "NIC/MAC", "PCI/SHORT_ADDRESS"), _FOR_ONE_VM),
    **dict.fromkeys(("NIC_ALIAS", "NUMA_NODE", "PCI/TYPE"), _NOT_PLANNED),
}
_SINGLE = ("CPU", "VCPU", "MEMORY", "SCHED_REQUIREMENTS", "SCHED_RANK", "RANK", "SCHED_DS_REQUIREMENTS")
# They become a part of an expression, which has no way to write these characters.
_IN_A_RULE = (("OS", "FIRMWARE"), ("OS", "ARCH"), ("CPU_MODEL", "FEATURES"), ("MEMORY_ENCRYPTION", "TYPE"))
_UNQUOTABLE = re.compile(r'["\\$\x00-\x1f]|\]>')


def amount(value: object) -> float:
    """0 for what is not a positive number."""
    try:
        number = float(str(value))
    except ValueError:
        return 0
    return number if 0 < number < math.inf else 0


def check_template(deployment: Deployment, group: Group, template: Template, path: Path, findings: Findings) -> None:
    hint = f"Take that out, in a copy if need be: `onetemplate clone {template.id} NAME`."
    for fault in _faults(deployment, group, template):
        findings.error("input", path, f"Template {template} {fault}.", hint)
    for name, (is_mandatory, default) in _user_inputs(template).items():
        if is_mandatory and not (default or name in template.attributes or name in group.vm_attributes):
            where = variable_path((*group.path, "vm_attributes", name))
            findings.error("input", path, f"Template {template} asks its user for {name}.", f"Set {where}.")


def _faults(deployment: Deployment, group: Group, template: Template) -> Iterator[str]:
    attributes = template.attributes
    overruled = ("PCI",) if "pci" in deployment.given(group.path) else ()
    for name, why in _REFUSED.items():
        key, _slash, member = name.partition("/")
        values = [
            item.get(member) if isinstance(item, Mapping) and member else item for item in values_of(attributes, key)
        ]
        if key not in overruled and any(value and str(value).upper() != "NO" for value in values):
            yield f"has {name}, {why}"
    if repeated := next((key for key in _SINGLE if not isinstance(attributes.get(key, ""), str)), None):
        yield f"has more than one value for {repeated}"
        return
    if deployment.provisioner.seed_builds_cluster and member_of(attributes, "CONTEXT", "USER_DATA"):
        yield "has CONTEXT/USER_DATA, which Cluster API would overwrite"
    expressions = {
        "SCHED_REQUIREMENTS": (parse_requirement, expression_in(template, "REQUIREMENTS")),
        "SCHED_DS_REQUIREMENTS": (parse_requirement, datastore_rule(template)),
        "SCHED_RANK": (parse_rank, expression_in(template, "RANK")),
    }
    for key, (parse, text) in expressions.items():
        if "$" in text:
            yield f"has a variable in {key}, which the plan cannot evaluate"
        elif text:
            try:
                parse(text)
            except ExpressionError as error:
                yield f"has a syntax error in {key}: {error}"


def _user_inputs(template: Template) -> dict[str, tuple[bool, str]]:
    """OpenNebula's own clients ask for these, and its API does not. Each is M|type|question|choices|default."""
    given = template.attributes.get("USER_INPUTS")
    inputs = {name: [*text.split("|", 4), *[""] * 4] for name, text in given.items()} if isinstance(given, dict) else {}
    return {name: (parts[0] == "M", parts[4].strip()) for name, parts in inputs.items() if name not in _SINGLE}


def user_input_defaults(template: Template) -> Attributes:
    return {name: default for name, (_is_mandatory, default) in _user_inputs(template).items() if default}


def check_shape(deployment: Deployment, group: Group, findings: Findings) -> None:
    """Of the VM as its template, its vm_attributes and its keys make it together."""
    attributes, name = group.further_attributes, group.name
    path = group.origin("template")
    for key, member in _IN_A_RULE:
        if _UNQUOTABLE.search(member_of(attributes, key, member)):
            message = f"{key}/{member} of group {name} holds a double quote, a backslash or $."
            findings.error("input", path, message, "Remove that character.")
    if (
        group.inheritance
        and "memory" in group.inheritance.keys
        and group.memory < (least := least_memory(deployment, group))
    ):
        message = f"The template gives group {name} {size(group.memory)} of memory, and it needs {size(least)} or more."
        findings.error("input", (*group.path, "memory"), message, f"Set {variable_path((*group.path, 'memory'))}.")
    if group.inheritance and group.hugepage_size and group.memory % group.hugepage_size:
        message = f"{group.memory} MB of memory is no whole number of huge pages of {group.hugepage_size} MB."
        findings.error("input", (*group.path, "memory"), message, "Make it a multiple of the size of a page.")
    for key, wanted in (("VCPU_MAX", group.vcpu), ("MEMORY_MAX", group.memory)):
        if 0 < (most := amount(attributes.get(key))) < wanted:
            message = f"Group {name} has {key.removesuffix('_MAX').lower()} {wanted}, and its {key} is {most:g}."
            findings.error("input", path, message, f"Ask for less, or raise {key} in vm_attributes.")
    for fault in _topology_faults(group, attributes):
        findings.error("input", path, f"The TOPOLOGY of group {name} {fault}.", "Correct it, or take it out.")


def _topology_faults(group: Group, attributes: Attributes) -> Iterator[str]:
    layout = [int(amount(member_of(attributes, "TOPOLOGY", name))) for name in ("SOCKETS", "CORES", "THREADS")]
    if member_of(attributes, "TOPOLOGY", "NODE_AFFINITY"):
        yield f"has NODE_AFFINITY, {_NOT_PLANNED}"
    if group.is_pinned and layout[0] > 1:
        yield f"pins it to {layout[0]} sockets, and the plan counts one NUMA cell for each VM"
    if group.is_pinned and "VCPU_MAX" in attributes:
        yield "pins it, which OpenNebula does not allow with VCPU_MAX"
    if (all(layout) or (any(layout) and not group.is_pinned)) and math.prod(layout) != group.vcpu:
        yield f"needs SOCKETS, CORES and THREADS that multiply to its {group.vcpu} virtual CPUs"
