"""Files on the controller that hold a secret."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path


def real_path(text: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(text)))


def unwritable_folder(path: Path) -> Path | None:
    folder = next(parent for parent in path.parents if os.path.exists(parent))
    return None if os.access(folder, os.W_OK) and folder.is_dir() else folder


def write_privately(path: Path, text: str) -> None:
    """The file has mode 0600 from the start, and is never half there."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    os.replace(draft, path)
