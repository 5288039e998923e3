"""Carries bookmarks from one task to the next. Ansible removes their folder when the playbook ends."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ansible import constants

from ..module_utils.cloud.bookmarks import Bookmark
from ..module_utils.cloud.connection import Connection
from ..module_utils.errors import OneksError
from ..module_utils.lifecycle.run import Run


@contextmanager
def shared_bookmarks(run: Run, host: str, takes_earlier: bool) -> Iterator[None]:
    """A file that cannot be used only costs time. A wrong connection is for the operation to report."""
    if takes_earlier:
        with suppress(OSError, ValueError, OneksError):
            stored = json.loads(_path(run, host).read_text())
            run.bookmarks.marks = {search: Bookmark(*mark) for search, mark in stored.items()}
    yield
    with suppress(OSError, OneksError):
        _path(run, host).write_text(json.dumps(run.bookmarks.marks))


def _path(run: Run, host: str) -> Path:
    """Hosts run at the same time, and each user of each front end sees other objects."""
    connection = Connection.from_options(run.options)
    digest = hashlib.sha256(ascii((host, connection.url, connection.username)).encode()).hexdigest()
    return Path(constants.DEFAULT_LOCAL_TMP, f"oneks-bookmarks-{digest}.json")
