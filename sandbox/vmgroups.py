"""VM groups: their roles, their members, and what their rules ask of a host."""

from dataclasses import dataclass, field

from .cloud import Cloud
from .errors import INTERNAL, Refused
from .model import Role, Vm, VmGroup
from .template import Vector, integer, integers, names

MAX_ROLES = 32


@dataclass
class Affinity:
    """The rules of a VM's group, applied to where the other members are now."""

    only: set[int] | None = None
    never: set[int] = field(default_factory=set)
    companions: list[Vm] = field(default_factory=list)  # Pending VMs that must follow it to its host.

    def restrict(self, hosts: set[int]) -> None:
        self.only = hosts if self.only is None else self.only & hosts

    def allows(self, host_id: int) -> bool:
        return host_id not in self.never and (self.only is None or host_id in self.only)


def add_role(group: VmGroup, attributes: Vector, code: int = INTERNAL) -> None:
    name = attributes.get("NAME", "")
    if not name:
        raise Refused("Missing NAME in VM group role", code)
    if name in group.roles:
        raise Refused(f"Role {name} already exists", code)
    if len(group.roles) >= MAX_ROLES:
        raise Refused("Maximum number of roles in a VM Group reached", code)
    group.roles[name] = Role({**attributes, "ID": str(len(group.roles))})


def check_rules(group: VmGroup) -> None:
    for kind in ("AFFINED", "ANTI_AFFINED"):
        for rule in group.template.texts(kind):
            if not group.roles.keys() >= set(names(rule)):
                raise Refused(f"Some roles used in {kind} attribute ({rule}) are not defined")
    for rule in group.template.texts("AFFINED"):
        for name in names(rule):
            if group.roles[name].policy == "ANTI_AFFINED":
                raise Refused(f"Role {name} is in an AFFINED rule but the role policy is ANTI_AFFINED")
        for opposite in group.template.texts("ANTI_AFFINED"):
            if both := set(names(rule)) & set(names(opposite)):
                raise Refused(f"Roles defined in AFFINED and ANTI_AFFINED rules: {' '.join(sorted(both))}")


def join(cloud: Cloud, vm: Vm, group: VmGroup, role: str, code: int = INTERNAL) -> None:
    if role not in group.roles:
        raise Refused("Role does not exist in VM Group", code)
    leave(cloud, vm)
    group.roles[role].vms.add(vm.id)
    group.touch()
    vm.template["VMGROUP"] = {"VMGROUP_ID": str(group.id), "ROLE": role}


def leave(cloud: Cloud, vm: Vm) -> None:
    if group := _group_of(cloud, vm):
        for role in group.roles.values():
            role.vms.discard(vm.id)
        group.touch()


def _group_of(cloud: Cloud, vm: Vm) -> VmGroup | None:
    return cloud.vmgroups.by_id.get(integer(vm.template.vector("VMGROUP").get("VMGROUP_ID")))


def affinity(cloud: Cloud, vm: Vm) -> Affinity:
    group = _group_of(cloud, vm)
    return affinity_in(cloud, vm, group, vm.template.vector("VMGROUP")["ROLE"]) if group else Affinity()


def affinity_in(cloud: Cloud, vm: Vm, group: VmGroup, name: str) -> Affinity:
    """What the group would ask of the VM, were it in that role."""
    result, roles, role = Affinity(), group.roles, group.roles[name]

    def others(role_names: set[str]) -> list[Vm]:
        return [cloud.vms[member] for one in role_names for member in roles[one].vms if member != vm.id]

    def hosts(role_names: set[str]) -> set[int]:
        return {other.stay.host.id for other in others(role_names) if other.stay and other.active}

    if allowed := integers(role.attributes.get("HOST_AFFINED", "")):
        result.restrict(set(allowed))
    result.never.update(integers(role.attributes.get("HOST_ANTI_AFFINED", "")))
    if role.policy == "ANTI_AFFINED":
        result.never |= hosts({name})
    for rule in group.template.texts("ANTI_AFFINED"):
        if name in names(rule):
            result.never |= hosts(set(names(rule)) - {name})

    linked = _linked_roles(group, name)
    if len(linked) > 1 or role.policy == "AFFINED":
        if taken := hosts(linked):
            result.restrict(taken)
        elif len(linked) > 1 and any(_has_own_leader(cloud, roles[one]) for one in linked):
            result.restrict(set())  # The real scheduler makes the two leaders wait for each other.
        else:
            result.companions = [other for other in others(linked) if other.state == "PENDING"]
    return result


def _linked_roles(group: VmGroup, name: str) -> set[str]:
    """The roles that AFFINED rules tie to this one, directly or through others."""
    rules = [set(names(rule)) for rule in group.template.texts("AFFINED")]
    linked = {name}
    for _ in rules:
        linked = linked.union(*(rule for rule in rules if rule & linked))
    return linked


def _has_own_leader(cloud: Cloud, role: Role) -> bool:
    return role.policy == "AFFINED" and sum(cloud.vms[member].state == "PENDING" for member in role.vms) > 1
