"""A stand-in for an OpenNebula front end, served on loopback, for tests and demonstrations.

It shares no code with the collection, so that a mistake in one is not repeated by the other.
"""

from .agent import GuestResult
from .box import Sandbox
from .errors import Refused
from .faults import Call, Fault
from .model import Vm

__all__ = ["Call", "Fault", "GuestResult", "Refused", "Sandbox", "Vm"]
