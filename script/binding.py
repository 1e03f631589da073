"""Which binding of libsecp256k1 is installed. Asking loads neither."""

from importlib.util import find_spec

# coincurve has no wheels for Python 3.14. Both bundle the C library, and expose all of it through cffi.
BINDING = "coincurve" if find_spec("coincurve") else "btclib-secp256k1"
IS_INSTALLED = find_spec(BINDING.replace("-", "_")) is not None
