"""What an ordinary user may not set, see or do."""

from __future__ import annotations

from ...findings import Findings
from ...spec.model import ROUTER
from ...wording import listed
from ..existing.members import Members
from ..model.scheduler_rules import is_held_in_its_domain
from ..resolve.context import Context


def check_restricted_attributes(context: Context, members: Members, findings: Findings) -> None:
    user = context.snapshot.caller
    if user.is_admin:
        return
    for group in (group for group in context.deployment.groups if members.creates(group.name)):
        # A vector is restricted by its members. The stock entry "PCI" alone restricts nothing.
        asked = {
            "TOPOLOGY/PIN_POLICY": (group.is_pinned, "topology"),
            "TOPOLOGY/HUGEPAGE_SIZE": (group.hugepage_size, "topology"),
            "PCI/VENDOR": (any(kind.vendor for kind in group.pci), "pci"),
            "PCI/DEVICE": (any(kind.device for kind in group.pci), "pci"),
            "PCI/CLASS": (any(kind.device_class for kind in group.pci), "pci"),
            "NIC/SECURITY_GROUPS": (group.security_groups, "security_groups"),
            "DISK/SIZE": (group.disk_size or group.disks, "disk_size"),
            "CPU_MODEL/MODEL": (group.scheduling.cpu_features, "scheduling"),
            "SCHED_REQUIREMENTS": (True, "scheduling"),
            "SCHED_RANK": (group.scheduling.rank, "scheduling"),
            "CONTEXT/START_SCRIPT_BASE64": (group.start_script, "start_script"),
            **{f"CONTEXT/{key}": (True, "context") for key in group.context},
        }
        for attribute, (is_set, key) in asked.items():
            if is_set and attribute in context.snapshot.settings.restricted:
                message = f"Group {group.name} sets {attribute}, which is restricted: user {user.name} may not."
                hint = "Remove it, or have an administrator deploy for you with oneks_owner."
                findings.error("access", (*group.path, key), message, hint)


def check_creation_rights(context: Context, members: Members, findings: Findings) -> None:
    user, owned = context.snapshot.caller, context.owned
    if user.is_admin:
        return
    if not owned.is_callers and any(map(members.creates, members.wanted)):
        message = f"User {user.name} may not create VMs for user {owned.owner.name}."
        findings.error("access", ("owner",), message, "Run as that user, or as an administrator.")
    if members.creates(ROUTER) and not owned.routers:
        findings.skip("access", f"User {user.name} may not read ACLs, which say if they may create a virtual router.")


def check_hidden_hosts(context: Context, members: Members, findings: Findings) -> None:
    user = context.snapshot.caller.name
    for group in (group for group in context.deployment.groups if group.count):
        scheduling, sites = group.scheduling, context.sites(group)
        for site in sites:
            if unseen := len(site.cluster.host_ids or ()) - len(site.hosts) if site.hosts else 0:
                findings.skip("hosts", f"User {user} may not see {unseen} of the hosts of cluster {site.cluster}.")
        if not (hidden := [site.cluster for site in sites if site.hides_hosts]):
            continue
        findings.skip("hosts", f"User {user} may not list hosts.")
        hint = f"Ask an administrator for the right USE on the hosts of cluster {listed(hidden)}"
        if is_held_in_its_domain(group) and scheduling.spread_by not in ("cluster", "datastore"):
            key = "spread_by" if scheduling.domain_attribute else "max_per_domain"
            message = (
                f"Group {group.name} wants at most {scheduling.max_per_domain} for each {scheduling.spread_by}. "
                f"OpenNebula cannot enforce that, and user {user} lacks the right USE on hosts to plan it."
            )
            findings.error("access", group.origin(key), message, f"{hint}, or spread one to a host.")
        elif scheduling.policy == "balance" and scheduling.domain_attribute and members.wanted[group.name] > 1:
            message = f"Group {group.name} cannot be balanced by {scheduling.spread_by} while hosts are hidden."
            findings.advise("access", group.origin("spread_by"), message, f"{hint}.")
