"""The backup file: where a snapshot of etcd is kept, and the secrets without which it cannot be restored."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..errors import OneksError
from .private_file import real_path, unwritable_folder, write_privately

FORMAT = 1
_FORMAT_KEY = "oneks_backup"


@dataclass(frozen=True)
class Backup:
    name: str  # Of the deployment.
    created: str
    kubernetes_version: str
    cni: str
    agreed_options: str
    snapshot: str
    location: str
    store: Mapping[str, Any] = field(repr=False)  # RKE2's etcd-s3 options.
    server_token: str = field(repr=False)
    agent_secret: str = field(repr=False)


@dataclass(frozen=True)
class BackupFile:
    path: Path
    name: str

    @classmethod
    def at(cls, path: str, name: str) -> BackupFile:
        return cls(real_path(path), name)

    def read(self) -> Backup:
        try:
            document = json.loads(self.path.read_bytes())
            if (number := document.pop(_FORMAT_KEY)) > FORMAT:
                raise OneksError(f"{self.path} has format {number}, which is too new. Upgrade the collection.")
            backup = Backup(**document)
        except OSError as error:
            raise OneksError(f"The backup file {self.path} cannot be read: {error.strerror}.") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise OneksError(
                f"{self.path} is not a file that oneks.cluster.backup has written. Correct oneks_backup_file."
            ) from None
        if backup.name != self.name:
            hint = "Correct oneks_backup_file or oneks_name."
            raise OneksError(f"{self.path} is a backup of {backup.name}, not of {self.name}. {hint}")
        return backup

    def refuse_to_lose_anything(self) -> None:
        """Only an earlier backup of the same deployment is overwritten."""
        if self.path.exists() and (self.path.is_dir() or self.path.stat().st_size):
            self.read()
        if folder := unwritable_folder(self.path):
            raise OneksError(f"The backup file {self.path} cannot be written: {folder} is not a writable folder.")

    def write(self, backup: Backup) -> None:
        try:
            write_privately(self.path, json.dumps({_FORMAT_KEY: FORMAT, **asdict(backup)}, indent=2) + "\n")
        except OSError as error:
            raise OneksError(f"The backup file {self.path} cannot be written: {error.strerror}.") from None
