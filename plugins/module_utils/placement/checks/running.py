"""The VMs that are already there: which are the deployment's, and whether those are as the variables say.

A broken rule or a sick VM fails an audit. In a validation it is only advice, since the VMs stay as they are.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ...cloud.vms import Vm
from ...clusters.conflicts import find_conflicts, how_to_disown, stray_finding
from ...clusters.ownership import RECORD, documents_of
from ...clusters.stock.objects import PREFIX
from ...findings import Finding, Findings
from ...spec.model import SEED, Group
from ...spec.traits import Feature
from ...wording import counted, listed
from ..existing.alterations import Alteration, in_place_hint, version_faults
from ..existing.as_built import described
from ..existing.devices import added_by_hand
from ..existing.drift import drift
from ..existing.dropped_rules import dropped_rules
from ..existing.members import Members
from ..existing.pending import kept_pending
from ..existing.recovery import recovery_hint, zombie_of
from ..existing.removed_keys import unrequested
from ..existing.ssh_keys import key_change
from ..existing.violations import Violation, find_violations
from ..model.scheduler_rules import is_held_in_its_domain
from ..resolve.context import Context


def check_membership(context: Context, members: Members, findings: Findings) -> None:
    """Refuses to act while it is unclear which VMs are the deployment's."""
    conflicts = list(find_conflicts(context.owned))
    findings.errors += conflicts
    for old, new in members.undecided:
        message = f"{new} was made to replace {old}, and the replacement was not finished. It is in state {new.state}."
        findings.error("hosts", context.deployment.group(old.group).path, message, "Terminate the one that may go.")
    if context.owned.recorded.vm_ids is None:
        _check_unlisted(context, members, findings)
    elif not conflicts:
        _check_newcomers(context, members, findings)


def _check_newcomers(context: Context, members: Members, findings: Findings) -> None:
    """A VM that only carries a copy of our tag must not push another out of its group."""
    shrinking = {vm.group for vm in members.surplus}
    for vm in context.owned.vms:
        if vm.group in shrinking and vm.has_run and vm.id not in (context.owned.recorded.vm_ids or ()):
            message = f"Group {vm.group} has more VMs than its count, and {vm} is not one that the deployment made."
            hint = f"{how_to_disown('it')} To keep it in the group, raise the count."
            findings.error("hosts", context.deployment.group(vm.group).path, message, hint)


def _check_unlisted(context: Context, members: Members, findings: Findings) -> None:
    """Until its record lists the VMs, one that has strayed from a deployment is known only by its name."""
    owned, deployment = context.owned, context.deployment
    if not (deployment.provisioner.makes_vms and owned.recorded.is_built and any(map(members.creates, members.wanted))):
        return
    names = {
        deployment.vm_name(g.name, n) for g in deployment.groups if members.creates(g.name) for n in range(g.count + 1)
    }
    # Other users may have a deployment of the same name.
    rivals = {record.uid for record in documents_of(owned.snapshot, owned.name, RECORD)} - {owned.owner.id}
    known = {vm.id for vm in owned.vms} | owned.forgotten
    for vm in owned.snapshot.vms_named(f"{owned.name}-"):
        was_ours = vm.tag.deployment == owned.name and vm.uid not in rivals if vm.tag else vm.uid == owned.owner.id
        if was_ours and vm.name in names and vm.id not in known and not vm.is_ending:
            findings.errors.append(stray_finding(owned, vm.id, vm))


def check_not_a_stock_twin(context: Context, _members: Members, findings: Findings) -> None:
    """Variables that have lost their provisioner must not build a second cluster."""
    owned = context.owned
    if owned.vms or "provisioner" in context.deployment.variables:
        return
    if documents_of(owned.snapshot, PREFIX + owned.name, RECORD):
        message = f"{owned.name} is a cluster of the OneKS server, and oneks_provisioner is not set."
        findings.error("input", ("provisioner",), message, "Set it to oneks, or to direct for a second cluster.")


def _to_rebalance(violation: Violation) -> Finding:
    vm_ids = frozenset(vm.id for vm in violation.vms)
    return Finding(
        "hosts",
        violation.path,
        violation.message,
        "Run oneks.cluster.rebalance.",
        vms_to_move=vm_ids,
        is_a_pending_change=True,
    )


def advise_on_rules(context: Context, members: Members, findings: Findings) -> None:
    findings.advice += map(_to_rebalance, find_violations(context, members.kept))
    for group in filter(is_held_in_its_domain, context.deployment.groups):
        by = group.scheduling.spread_by
        if members.wanted[group.name] and context.deployment.provisioner.makes_vms:
            message = (
                f"OpenNebula has no rule for at most {counted(group.scheduling.max_per_domain, 'VM')} per {by}, "
                f"so each VM of group {group.name} may run only in the {by} where it starts."
            )
            hint = f"`onehost flush` cannot move these VMs to another {by}. Use oneks.cluster.rebalance for that."
            findings.advise("hosts", group.origin("policy"), message, hint)


def advise_on_dropped_rules(context: Context, _members: Members, findings: Findings) -> None:
    findings.advice += dropped_rules(context)


def advise_on_health(context: Context, members: Members, findings: Findings) -> None:
    findings.advice += [finding for vm, finding in _unwell(context, members) if not vm.is_starting]


def check_health(context: Context, members: Members, findings: Findings) -> None:
    findings.errors += [finding for _vm, finding in _unwell(context, members)]


def _unwell(context: Context, members: Members) -> Iterator[tuple[Vm, Finding]]:
    for group in context.deployment.groups:
        for vm in members.kept[group.name]:
            if zombie := zombie_of(context.snapshot, vm):
                yield vm, Finding("hosts", group.path, zombie.message, zombie.hint)
            elif (host := context.snapshot.host_of(vm)) and host.trouble:
                yield vm, _to_rebalance(Violation(group.path, (vm,), f"{vm.name} is on {host.trouble} host {host}."))
            elif not vm.is_running:
                yield vm, Finding("hosts", group.path, f"{vm.name} is in state {vm.state}.", recovery_hint(vm))


def advise_on_drift(context: Context, members: Members, findings: Findings) -> None:
    for group in context.deployment.groups:
        alike = defaultdict(list)
        for vm in members.kept[group.name]:
            if differences := drift(context, group, vm):
                alike[tuple(differences), tuple(added_by_hand(context, vm))].append(vm)
        for (found, by_hand), vms in alike.items():
            names = [vm.name for vm in vms]
            message = (
                f"{listed(names)} {'differs' if len(names) == 1 else 'differ'} from the variables: {described(found)}."
            )
            if by_hand:
                message += f" A replacement would lose what was added by hand: {listed(by_hand)}."
            hint = unrequested(context, found) or _how_to_apply(context, group, vms[0])
            findings.advice.append(Finding("input", group.path, message, hint, is_a_pending_change=True))


def _how_to_apply(context: Context, group: Group, vm: Vm) -> str:
    if group.update == "never":
        return "It stays so, since its group has `update: never`."
    for fault in version_faults(context, vm):
        return f"An upgrade would refuse. {fault.message} {fault.hint}"
    can_choose = not group.update and Feature.MAINTENANCE not in context.deployment.provisioner.refusals
    offer = in_place_hint(Alteration.of(context, vm)) if can_choose else ""
    return f"Run oneks.cluster.upgrade to apply the change. {offer}".strip()


def advise_on_ssh_keys(context: Context, members: Members, findings: Findings) -> None:
    vms = [vm for name, kept in members.kept.items() if name != SEED for vm in kept]
    if outdated := [vm.name for vm in vms if key_change(context, vm)]:
        hint = "Only a new VM gets them. Change authorized_keys in these guests yourself."
        if is_ours := context.deployment.provisioner.installs_rke2:
            hint = "Run oneks.cluster.site, which changes them in each VM that runs."
        message = f"The SSH keys of {listed(outdated)} differ from oneks_kubernetes.ssh_keys."
        findings.advice.append(Finding("input", ("kubernetes", "ssh_keys"), message, hint, is_a_pending_change=is_ours))


def advise_on_orphans(context: Context, members: Members, findings: Findings) -> None:
    leaving = set(members.vanished)
    for name in dict.fromkeys(vm.group for vm in members.orphans if vm not in leaving):
        count = counted(sum(vm.group == name for vm in members.orphans), "VM")
        hint = (
            "Put it back. To see what its removal loses, run oneks.cluster.plan with `-e oneks_remove_vanished=true`."
        )
        if "workers" not in context.deployment.variables:
            hint = "Put oneks_workers back. To remove all workers, set it to [] and oneks_remove_vanished to true."
        findings.advise("input", ("workers",), f"Group {name} is no longer in the variables, and has {count}.", hint)


def check_rules_hold(context: Context, members: Members, findings: Findings) -> None:
    findings.errors += map(_to_rebalance, [*find_violations(context, members.kept), *kept_pending(context, members)])
    if context.home.hides_hosts:
        findings.skip("hosts", f"User {context.snapshot.caller.name} may not list hosts.")


def check_counts(context: Context, members: Members, findings: Findings) -> None:
    explained = Counter(violation.vms[0].group for violation in kept_pending(context, members))
    for group in (group for group in context.deployment.groups if group.role != SEED):
        if (missing := members.wanted[group.name]) > explained[group.name]:
            taken = {vm.index for vm in members.kept[group.name]}
            names = [context.deployment.vm_name(group.name, n) for n in range(group.count) if n not in taken]
            which = f": {names[0]} is missing" if missing == len(names) == 1 and None not in taken else ""
            message = f"Group {group.name} has {counted(group.count - missing, 'VM')} of {group.count}{which}."
            hint = "Run oneks.cluster.site to replace what is missing."
            if context.deployment.provisioner.has_server:
                hint = "If you have raised its count, run oneks.cluster.site. Otherwise Cluster API should replace it."
            findings.error("hosts", group.path, message, hint)
        if extra := sum(item.vm.group == group.name and item.cause.is_a_request for item in members.removals):
            message = f"Group {group.name} has {counted(extra, 'VM')} more than its count."
            findings.advise("hosts", group.path, message, "Run oneks.cluster.site.")
