"""The failures that a module reports as a sentence. Anything else is a bug, and keeps its traceback."""

from __future__ import annotations


class OneksError(Exception):
    """A failure whose text an operator can read as it is."""


class MissingLibrary(OneksError):
    def __init__(self, library: str) -> None:
        super().__init__(f"The Python library {library} is missing.")
        self.library = library


class AccessError(OneksError):
    """The front end cannot be reached, or does not accept the user."""


class UncertainWrite(AccessError):
    """A write got no answer, so it may or may not have happened."""


class Refused(OneksError):
    """OpenNebula understood a call and said no."""


class NotAuthorized(Refused):
    """Rights, a lock or a quota forbid the call."""


class NoSuchObject(Refused):
    pass


class WrongState(Refused):
    """The object's state, or a host's capacity, does not allow the call."""
