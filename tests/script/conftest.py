import sys

import pytest

from script import flags, hashes, script_code, sighash
from tests.support.scripts import Draft, Program, outcome
from tests.support.work import need_source


@pytest.fixture
def verdict():
    """Our outcome for a Program or a Draft. The kernel must agree, so no test can pin a wrong belief."""

    def judge(spend, index=0, chosen=flags.CONSENSUS):
        draft = Draft().spend(spend) if isinstance(spend, Program) else spend
        if not chosen & ~flags.CONSENSUS and sys.version_info < (3, 14):  # where the kernel has wheels
            from tests.differential.harness import compare
            from tests.differential.spends import case_of

            compare(case_of(draft, [chosen]))
        return outcome(draft.hasher(), index, chosen)

    return judge


@pytest.fixture
def hashed(monkeypatch):
    """The size of everything that goes into SHA-256."""
    need_source()
    sizes = []

    class Counting:
        def __init__(self, inner=None):
            self._inner = inner or hashes.hashlib.sha256()
            self.digest = self._inner.digest

        def update(self, data):
            sizes.append(len(data))
            self._inner.update(data)

        def copy(self):
            return Counting(self._inner.copy())

    for module in (hashes, sighash, script_code):
        monkeypatch.setattr(module, "new_sha256", Counting)
    return sizes
