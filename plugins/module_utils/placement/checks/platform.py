"""What the front end's version and configuration allow."""

from __future__ import annotations

from ...findings import Findings, Path
from ...spec.model import CONTROL_PLANE
from ..roster import Roster
from ..rules import MOST_ROLES, grouping_for
from ..survey import Survey

PLACEMENT, GUEST_COMMANDS, MOVING_BETWEEN_GROUPS = (6, 10), (7, 2), (7, 4)


def check_versions(survey: Survey, roster: Roster, findings: Findings) -> None:
    version, provisioner = survey.snapshot.version, survey.deployment.provisioner

    def lacks(needed: tuple[int, int], path: Path, what: str, otherwise: str) -> bool:
        if version < needed:
            message = f"{what} needs OpenNebula {needed[0]}.{needed[1]}, and this is {version[0]}.{version[1]}."
            findings.error("access", path, message, f"Upgrade OpenNebula{otherwise}.")
        return version < needed

    if lacks(PLACEMENT, ("deployment",), "Placement", ""):
        return
    if provisioner != "none":
        what = f"Provisioner {provisioner} runs commands in guests, which"
        lacks(GUEST_COMMANDS, ("provisioner",), what, ", or set oneks_provisioner to none")
    if version < MOVING_BETWEEN_GROUPS and _must_change_groups(survey, roster):
        what = "This change of policy moves VMs to another VM group, which"
        lacks(MOVING_BETWEEN_GROUPS, ("deployment", "scheduling"), what, ", or keep the earlier policy")


def _must_change_groups(survey: Survey, roster: Roster) -> bool:
    grouping = grouping_for(survey.deployment)
    group = grouping.served_by(survey.estate.vm_groups)
    return any(
        vm.membership != ((group and group.id, grouping.role_of[name]) if name in grouping.role_of else None)
        for name, vms in roster.kept.items()
        for vm in vms
    )


def check_roles(survey: Survey, _roster: Roster, findings: Findings) -> None:
    if (roles := len(grouping_for(survey.deployment).affinity.roles)) > MOST_ROLES:
        message = f"{roles} groups have a hard policy, and a VM group can hold the rules of {MOST_ROLES}."
        findings.error("input", ("workers",), message, "Merge some groups, or give some the policy balance.")


def check_provisioner(survey: Survey, _roster: Roster, findings: Findings) -> None:
    was, wanted = survey.estate.recorded("PROVISIONER"), survey.deployment.provisioner
    if survey.estate.vms and was not in (None, wanted) and "cluster_api" in (was, wanted):
        message = f"Deployment {survey.deployment.name} was built by provisioner {was}, so {wanted} cannot take it on."
        findings.error("input", ("provisioner",), message, f"Set oneks_provisioner to {was}.")
    cni = survey.estate.recorded("CNI")
    if survey.estate.vms and wanted != "none" and cni not in (None, survey.deployment.kubernetes.cni):
        message = f"The cluster runs the network plugin {cni}, and RKE2 cannot change that."
        findings.error("input", ("kubernetes", "cni"), message, f"Set oneks_kubernetes.cni to {cni}.")


def check_etcd_survives(survey: Survey, roster: Roster, findings: Findings) -> None:
    estate = survey.estate
    was_founded = survey.deployment.provisioner == estate.recorded("PROVISIONER") == "direct" and estate.recorded("CNI")
    servers = roster.kept[CONTROL_PLANE]
    if was_founded and not any(vm.marked("JOINED") or str(vm.id) == estate.recorded("FOUNDER") for vm in servers):
        message = f"Every control-plane node of {estate.name} is lost, and a new one would start an empty cluster."
        findings.error("hosts", (CONTROL_PLANE,), message, "Destroy the deployment, and deploy it again.")
