"""Reading the status file. It loads no database, since a call to a running node needs nothing more."""

import json
from typing import Any

from script.hashes import from_hex
from storage.datadir import STATUS_FILE, Datadir
from storage.errors import DatadirInUse

Status = dict[str, Any]


def last_published(datadir: Datadir) -> Status:
    """The file is never synced, so a power cut may leave anything in it."""
    try:
        status = json.loads((datadir.path / STATUS_FILE).read_bytes())
        if blocker := status.get("current_blocker"):
            from_hex(blocker["block_hash"])
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return {}
    return dict(status)


def published_by_running_node(datadir: Datadir) -> Status:
    """Empty if no process holds the directory: a killed node's file still says that it is running."""
    try:
        datadir.lock()
    except DatadirInUse:
        return last_published(datadir)
    datadir.unlock()
    return {}
