"""The C library libsecp256k1, as `lib` and `ffi`. No other module imports a binding of it."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from script.binding import BINDING

_module = import_module("coincurve._libsecp256k1" if BINDING == "coincurve" else "btclib_secp256k1")
ffi: Any = _module.ffi
lib: Any = _module.lib

EC_COMPRESSED = 258  # the flag SECP256K1_EC_COMPRESSED, which only one of the bindings names
_CONTEXT_NONE = 1


@cache
def secret_context() -> Any:
    """For work with secret keys, which the static context refuses. It is blinded against side channels."""
    context = lib.secp256k1_context_create(_CONTEXT_NONE)
    if not lib.secp256k1_context_randomize(context, os.urandom(32)):
        raise RuntimeError("libsecp256k1 refused to blind its context")
    return context
