"""OneFlow's services, which it keeps in OpenNebula's documents. They are only ever read."""

from __future__ import annotations

import json
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from dataclasses import dataclass, field

from .fields import Owned, owned_fields, text
from .vms import Vm

SERVICE_TYPE = 100


@dataclass(frozen=True, eq=False)
class Service(Owned):
    roles: Mapping[int, str] = field(default_factory=dict)  # By the id of each VM that it lists.
    fault: str = ""  # It never quotes the body, which holds the user's inputs.

    @classmethod
    def read(cls, element: ET.Element) -> Service:
        try:
            body = json.loads(text(element, "TEMPLATE/BODY"))
            roles = {
                int(node["deploy_id"]): str(role["name"]) for role in body["roles"] for node in role.get("nodes") or ()
            }
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            return cls(**owned_fields(element), fault="its BODY is not a JSON object with roles and their nodes")
        return cls(**owned_fields(element), roles=roles)


def service_mark(vm: Vm) -> tuple[int, str] | None:
    """The service and the role that OneFlow wrote into the VM's user template."""
    try:
        return int(vm.attributes["SERVICE_ID"]), vm.attributes["ROLE_NAME"]
    except (KeyError, ValueError):
        return None
