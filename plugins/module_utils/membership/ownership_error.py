"""A doubt about whose deployment is meant. A verdict lists it, and other work fails with it."""

from __future__ import annotations

from ..errors import OneksError
from ..findings import Finding, Path


class OwnershipError(OneksError):
    def __init__(self, message: str, hint: str, path: Path = ("owner",)) -> None:
        super().__init__(f"{message} {hint}")
        self.finding = Finding("access", path, message, hint)
