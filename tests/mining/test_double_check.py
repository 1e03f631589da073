"""The check of a template that has already been handed out."""

from types import SimpleNamespace

import pytest
import trio
from trio.testing import MockClock

from validator.consensus.rejection import Rejection, RejectionKind
from validator.node.rpc import mining


@pytest.mark.parametrize(
    ("rejection", "is_withdrawn"),
    [
        (Rejection("bad-cb-amount", "", RejectionKind.INVALID), True),
        (Rejection("bad-txns-duplicate", "", RejectionKind.BAD_COPY), True),
        # invalidateblock and reconsiderblock took the tip away and back while the check ran.
        (Rejection("inconclusive-not-best-prevblk", "", RejectionKind.TOO_EARLY), False),
        # The clock was set back for a moment.
        (Rejection("time-too-new", "", RejectionKind.TOO_EARLY), False),
    ],
)
def test_only_a_lasting_fault_withdraws_a_template(monkeypatch, rejection, is_withdrawn):
    def fail():
        raise rejection

    template = SimpleNamespace(parent=object())
    latest = mining._Latest(template)
    context = SimpleNamespace(
        chain=None,
        state=lambda _: latest,
        view=SimpleNamespace(tip=template.parent),
        node=SimpleNamespace(miner=SimpleNamespace(draft=lambda *_: ())),
    )
    monkeypatch.setattr(mining, "assemble", bytes)
    monkeypatch.setattr(mining, "try_block", lambda *_: SimpleNamespace(done=True, result=fail))
    trio.run(mining._double_check, context, template, clock=MockClock(autojump_threshold=0))
    assert latest.fault is (rejection if is_withdrawn else None)
