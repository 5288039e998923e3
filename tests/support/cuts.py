"""Cuts a run off at one of its writes."""

from sandbox import Fault


class Cut:
    """Counts the writes. At one of them the reply is lost, and if the run is killed nothing more of it arrives."""

    def __init__(self, at, kills):
        self.left, self.kills = at, kills

    def __call__(self, call):
        if self.left < 0:
            return Fault.HTML_PAGE if self.kills else None
        is_heartbeat = call.method == "document.update" and "BEAT" in call.args[1]
        if call.writes and not is_heartbeat:
            self.left -= 1
        return Fault.LOST_REPLY if self.left < 0 else None
