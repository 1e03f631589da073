"""The small JSON files that outlast a run. The node can do without them, so trouble is only logged."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


def load_json(file: Path | None, read: Callable[[Any], T]) -> T | None:
    """None if there is no such file. One that `read` cannot make sense of is set aside, as NAME.bad."""
    if file is None:
        return None
    try:
        return read(json.loads(file.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        return None
    except (
        OSError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        log.warning("going on without %s, since it is unreadable: %s", file, error)
    try:
        aside = file.replace(file.with_suffix(".bad"))
        log.warning("it is set aside as %s", aside)
    except OSError as error:
        log.warning("could not set %s aside: %s", file, error)
    return None


def save_json(file: Path | None, contents: object) -> None:
    if file is None:
        return
    draft = file.with_suffix(".new")
    try:
        draft.write_text(json.dumps(contents), encoding="utf-8")
        draft.replace(file)
    except OSError as error:
        log.warning("could not save %s: %s", file, error)
