import pytest

from script import flags
from tests.differential.harness import compare
from tests.differential.spends import case_of
from tests.support.scripts import Draft, Program, outcome


@pytest.fixture
def verdict():
    """Our outcome for a Program or a Draft. The kernel must agree, so no test can pin a wrong belief."""

    def judge(spend, index=0, chosen=flags.CONSENSUS):
        draft = Draft().spend(spend) if isinstance(spend, Program) else spend
        if not chosen & ~flags.CONSENSUS:
            compare(case_of(draft, [chosen]))
        return outcome(draft.hasher(), index, chosen)

    return judge
