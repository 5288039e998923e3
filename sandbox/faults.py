"""What a test sees of each HTTP call, and how it can make that call go wrong."""

from enum import Enum, auto
from typing import Any, NamedTuple


class Call(NamedTuple):
    user: str
    method: str  # Without the "one." prefix.
    args: tuple[Any, ...]  # Without the session string.
    writes: bool


class Fault(Enum):
    RESET = auto()  # The connection is closed before the call is handled.
    LOST_REPLY = auto()  # Handled, then the connection is closed.
    HTTP_502 = auto()
    HTTP_503 = auto()
    HTML_PAGE = auto()  # Status 200 with an HTML body.
    TRUNCATED = auto()  # Handled, and half of the reply is sent.
    NO_LEADER = auto()  # What a follower answers during an election.
    ELECTION = auto()  # What a candidate answers.
    REPLICATING = auto()  # What a new leader answers until it has applied its log.
    HANG = auto()  # No answer until the sandbox stops.
    DRIP = auto()  # Handled, and the reply is sent a byte at a time, slowly.
