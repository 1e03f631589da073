"""Every real spend at hand."""

import pytest

from script.batch import BatchVerifier
from script.hashes import to_hex
from tests.support.data import SPENDS, data_path
from validator.spends.reader import read_spends
from validator.spends.spend import Spend, judge


@pytest.mark.parametrize("name", SPENDS)
def test_all_pass_and_serialise_back(name):
    """With batched checks; the tests of `verify-tx` take the same spends through single ones."""
    verifier, lines = BatchVerifier(min_batch=1), list(read_spends(data_path(f"spends/{name}.jsonl.xz")))
    for line in lines:
        assert (to_hex(line.tx.txid), line.tx.serialize().hex()) == (line.fields["txid"], line.fields["tx"])
        assert judge(Spend(line.tx, line.prevouts), verifier).valid, line.fields["txid"]
    assert lines and verifier.settle()
