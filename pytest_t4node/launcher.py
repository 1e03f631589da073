"""The node's process: `t4noded`, tied to the life of the process that started it. It is run, never
imported."""

import os
import signal
import sys
import threading
import time
from importlib import import_module
from pathlib import Path

PATIENCE = 10  # seconds for an orderly stop


def stop_with_the_parent() -> None:
    """Nothing is ever written to standard input. It ends when the parent closes it, or dies in any way."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(PATIENCE)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=stop_with_the_parent, daemon=True).start()
    # Our packages come before any of the same names that PYTHONPATH or the user's own project supplies.
    sys.path.insert(0, str(Path(__file__).parents[1]))
    import_module("validator.cli.daemon").main()
