"""Core's cookie authentication: whoever can read the file may call."""

import os
import secrets
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

COOKIE_FILE = ".cookie"


def authorization(folder: Path) -> str:
    """The value of the Authorization header for the node whose directory this is."""
    return "Basic " + b64encode((folder / COOKIE_FILE).read_bytes()).decode()


@contextmanager
def fresh_cookie(folder: Path) -> Iterator[str]:
    """Keeps a new secret in the file for the length of the block, and gives the header that proves it."""
    draft, path = folder / f"{COOKIE_FILE}.new", folder / COOKIE_FILE
    draft.unlink(missing_ok=True)  # or it would keep whatever mode it had
    with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f"__cookie__:{secrets.token_hex(32)}")
    draft.replace(path)
    try:
        yield authorization(folder)
    finally:
        path.unlink(missing_ok=True)
