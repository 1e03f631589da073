"""Which build is installed. The answer is only ever reported: no logic depends on it."""

from importlib.machinery import ExtensionFileLoader
from importlib.util import find_spec


def build_name() -> str:
    """It is "mypyc" for the optional compiled wheel, and otherwise "pure"."""
    spec = find_spec("script.interpreter")
    return "mypyc" if spec and isinstance(spec.loader, ExtensionFileLoader) else "pure"
