from __future__ import annotations

from ..module_utils.operations.upkeep import UPGRADE
from ..plugin_utils.action import OperationAction


class ActionModule(OperationAction):
    OPERATION = UPGRADE
