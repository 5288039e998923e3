"""A valid verdict must build, and a refusal must have a cause that the front end shares."""

import xml.etree.ElementTree as ET
from unittest import mock

import pytest

from plugins.module_utils.findings import Findings

from .operator import Failed

NO_SEED, NO_ROUTER = {"seed": {"enabled": False}}, {"router": {"enabled": False}}
NODES_ONLY = {**NO_SEED, **NO_ROUTER}


def builds(operator):
    """Returns the verdict that came first."""
    verdict = operator.validate()
    assert verdict["valid"], verdict["msg"]
    operator.site()
    assert not operator.site()["changed"]
    assert not [item for item in operator.validate()["advice"] if "upgrade" in item["hint"]]
    return verdict


def refusal(operator, check):
    """The message and the hint of the only error."""
    verdict = operator.validate()
    assert [error["check"] for error in verdict["errors"]] == [check], verdict["msg"]
    return "{message} {hint}".format(**verdict["errors"][0])


def failure_if_forced(operator):
    """What the front end says where the checks are not heeded."""
    with mock.patch.object(Findings, "error"), pytest.raises(Failed) as failed:
        operator.site()
    return str(failed.value)


def advice(verdict):
    return " ".join(item["message"] for item in verdict["advice"])


def not_checked(verdict):
    return " ".join(item["reason"] for item in verdict["not_checked"])


def read(box, method, *arguments):
    return ET.fromstring(box.call(method, *arguments))


def vms(box, *groups):
    """As the front end lists them. By default, all but the router's."""
    listed = sorted(read(box, "vmpool.infoextended", -2, -1, -1, -1), key=lambda vm: int(vm.findtext("ID")))
    named = [(vm.findtext("USER_TEMPLATE/ONEKS_ANSIBLE/GROUP"), vm) for vm in listed]
    return [vm for group, vm in named if (group in groups if groups else group != "router")]


def values(listed, path):
    return {vm.findtext(path) for vm in listed}


def restricting(*names, setting="VM_RESTRICTED_ATTR"):
    return "\n".join(f'{setting} = "{name}"' for name in names)
