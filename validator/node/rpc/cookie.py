"""Core's cookie authentication: whoever can read the file may call."""

import os
import secrets
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

COOKIE_FILE = ".cookie"
COOKIE_USER = "__cookie__"


def basic(user_and_password: bytes) -> str:
    """The value of an Authorization header."""
    return "Basic " + b64encode(user_and_password).decode()


def authorization(folder: Path, file: Path | str = COOKIE_FILE) -> str:
    """The value of the Authorization header for the node whose directory this is."""
    return basic((folder / file).read_bytes())


@contextmanager
def fresh_cookie(path: Path, mode: int) -> Iterator[str]:
    """Keeps a new secret in the file for the length of the block, and gives that secret."""
    draft, secret = path.with_name(path.name + ".tmp"), secrets.token_hex(32)
    draft.unlink(missing_ok=True)  # or it would keep whatever mode it had
    with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f"{COOKIE_USER}:{secret}")
        os.fchmod(file.fileno(), mode)
    draft.replace(path)
    try:
        yield secret
    finally:
        path.unlink(missing_ok=True)
