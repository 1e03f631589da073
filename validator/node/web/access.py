"""Who may call: addresses, passwords and whitelists, as Core reads them."""

import hmac
import re
import secrets
from base64 import b64decode
from collections.abc import Container
from functools import lru_cache

from p2p.address import Address
from validator.node.rpc.cookie import COOKIE_USER
from validator.node.web.options import Credential, RpcOptions

REMEMBERED = 64  # right answers, which a client gives again with each request


def _digest(salt: str, password: bytes) -> str:
    return hmac.digest(_typed(salt), password, "sha256").hex()


def _typed(text: str) -> bytes:
    """The bytes of an argument, even if they are not UTF-8."""
    return text.encode(errors="surrogateescape")


def _salted(user: str, password: str) -> Credential:
    salt = secrets.token_hex(16)
    return Credential(user, salt, _digest(salt, _typed(password)))


class Access:
    """Built from the options, and the cookie's secret if there is a cookie."""

    def __init__(self, options: RpcOptions, cookie_secret: str | None) -> None:
        self._allowed = options.allow
        self._credentials = list(options.credentials)
        if options.password:
            self._credentials.append(_salted(options.user, options.password))
        self.has_chosen_passwords = bool(self._credentials)  # which might be guessed, unlike a cookie
        if cookie_secret:
            self._credentials.append(_salted(COOKIE_USER, cookie_secret))
        self._users: dict[bytes, str] = {}
        self.admits = lru_cache(REMEMBERED)(self._admits)

        self._whitelists: dict[str, set[str]] = {}
        for text in options.whitelists:
            user, colon, names = text.partition(":")
            listed = set(re.split("[, ]", names))
            if colon:  # several lists for one user leave the calls that all of them have
                self._whitelists[user] = self._whitelists.get(user, listed) & listed
            else:
                self._whitelists.setdefault(user, set())
        default = options.whitelist_default
        self._needs_whitelist = bool(options.whitelists) if default is None else default

    def _admits(self, client: Address) -> bool:
        ip = client.ip
        return ip is not None and (ip.is_loopback or any(ip in network for network in self._allowed))

    def user(self, authorization: bytes) -> str | None:
        """Whose password the Authorization header holds."""
        if authorization in self._users:
            return self._users[authorization]
        scheme, _, encoded = authorization.partition(b" ")
        try:
            name, colon, password = b64decode(encoded.strip(), validate=True).partition(b":")
        except ValueError:
            return None
        for user, salt, digest in self._credentials if scheme == b"Basic" and colon else ():
            right_name = hmac.compare_digest(_typed(user), name)
            if hmac.compare_digest(_digest(salt, password).encode(), _typed(digest)) and right_name:
                if len(self._users) < REMEMBERED:
                    self._users[authorization] = user
                return user
        return None

    def calls_of(self, user: str) -> Container[str] | None:
        """The calls that this user may make, or None for all."""
        return self._whitelists.get(user, () if self._needs_whitelist else None)
