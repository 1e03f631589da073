"""Makes chance the same on every run, whichever tests the process has run before.

Each test module, fixture and test starts from a seed that comes from its name. It decides the product's
random choices, the order in which trio runs tasks, and the hashes of forged blocks. A test that passes only
by luck shows itself under another T4NODE_TEST_SEED.
"""

import itertools
import os
import random
import zlib

from trio._core import _run as trio_internals

from tests.support import forge


def start_from(name):
    seed = zlib.crc32(f"{os.environ.get('T4NODE_TEST_SEED', '0')} {name}".encode())
    random.seed(seed)
    trio_internals._r.seed(seed)  # pytest-trio has made this the scheduler's only source of chance
    forge.serials = itertools.count(seed >> 1)  # far from those of any other name, and within four bytes
