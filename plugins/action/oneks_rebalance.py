from __future__ import annotations

from ..module_utils.operations.upkeep import REBALANCE
from ..plugin_utils.action import OperationAction


class ActionModule(OperationAction):
    OPERATION = REBALANCE
