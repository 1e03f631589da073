"""The reject corpus: each fixture, spoiled in every way that applies to it, must fail."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from script.curve import Verifier
from script.opcodes import OP_RETURN
from script.program import is_p2sh, pushed_data, split
from script.taproot import ANNEX_TAG
from script.transaction import Transaction
from validator.evidence.corpus import Fixture, Found
from validator.evidence.documents import Document
from validator.evidence.machine import CRYPTO_BACKEND, provenance
from validator.evidence.templates import describe_input
from validator.spends.spend import Spend, judge

SCHEMA = "port.script_corpus_reject_result.v1"
FAMILIES = {"p2pkh", "bare_multisig", "p2sh", "segwit_v0", "taproot_tweak", "taproot_schnorr"}


class Case(NamedTuple):
    fixture: Fixture
    family: str
    mutation: str
    spend: Spend


class _Witnessing(Verifier):
    """Notes each signature that passes, to learn which bytes of an input are signatures."""

    def __init__(self) -> None:
        super().__init__()
        self.passed: list[bytes] = []  # without hash types

    def ecdsa(self, sig: bytes, key: bytes, digest: bytes) -> bool:
        if valid := super().ecdsa(sig, key, digest):
            self.passed.append(sig[:-1])
        return valid

    def schnorr(self, sig: bytes, key: bytes, message: bytes) -> bool:
        if valid := super().schnorr(sig, key, message):
            self.passed.append(sig)
        return valid


def reject_cases(found: Found) -> Iterator[Case]:
    """A fixture that does not pass gives none, since they would fail for its reason and not their own."""
    for fixture, spend in found.items():
        verifier = _Witnessing()
        if judge(spend, verifier).inputs[fixture.input_index].valid:
            for spoiled in _spoil(spend, fixture.input_index, verifier.passed):
                yield Case(fixture, *spoiled)


def _spoil(spend: Spend, index: int, signatures: list[bytes]) -> Iterator[tuple[str, str, Spend]]:
    script_sig, witness, prevout = (
        spend.tx.script_sigs[index],
        spend.tx.witnesses[index],
        spend.prevouts[index],
    )
    assert prevout
    shape = describe_input(spend, index)
    template = shape["template"]
    family = "taproot_schnorr" if template == "p2tr" else "segwit_v0" if witness else template

    def flipped(part: bytes) -> Spend:
        """One bit of the part's last byte changes, so that every encoding stays well formed."""
        items = [item.replace(part, _flip(part)) for item in witness]
        return _with_input(spend, index, script_sig.replace(part, _flip(part)), items)

    if own := [sig for sig in signatures if any(sig in item for item in (script_sig, *witness))]:
        yield family, "signature", flipped(own[0])
    if is_p2sh(prevout.script_pubkey) and pushed_data(split(script_sig)[0][-1]):
        yield "p2sh", "redeem_script", _with_input(spend, index, _flip(script_sig), list(witness))
    if template.endswith("p2wsh"):
        items = [*witness[:-1], _flip(witness[-1])]
        yield "segwit_v0", "witness_script", _with_input(spend, index, script_sig, items)
    if template == "p2tr":
        prevouts = list(spend.prevouts)
        prevouts[index] = prevout._replace(script_pubkey=_flip(prevout.script_pubkey))
        yield "taproot_tweak", "output_key", replace(spend, prevouts=prevouts)
    if shape["taproot_spend_type"] == "script_path":
        # Signatures cover the key itself, but only the tweak check sees its parity.
        control = next(item for item in reversed(witness) if item[:1] != ANNEX_TAG)
        items = [_flip(item[:1]) + item[1:] if item is control else item for item in witness]
        yield "taproot_tweak", "output_key_parity", _with_input(spend, index, script_sig, items)
    if template == "bare":
        yield "bare", "script_sig", _with_input(spend, index, bytes([OP_RETURN]) + script_sig, [])


def _flip(data: bytes) -> bytes:
    return data[:-1] + bytes([data[-1] ^ 1])


def _with_input(spend: Spend, index: int, script_sig: bytes, witness: list[bytes]) -> Spend:
    tx = Transaction.parse(spend.tx.serialize())
    tx.script_sigs[index], tx.witnesses[index] = script_sig, witness
    return replace(spend, tx=Transaction.parse(tx.serialize()))


def run_rejects(found: Found, verifier: Verifier | None = None, fault_mode: str | None = None) -> Document:
    """`fault_mode` only names what is wrong with `verifier`. The product holds no faulty one."""
    rows = []
    for fixture, family, mutation, spend in reject_cases(found):
        verdict = judge(spend, verifier).inputs[fixture.input_index]
        rejected = verdict.valid is False
        rows.append(
            {
                "case_id": f"{fixture.fixture_id}.{mutation}",
                "source_fixture": fixture.fixture_id,
                "family": family,
                "mutation": mutation,
                "expected": "reject",
                "actual": "rejected" if rejected else "accepted",
                "rejected": rejected,
                "accepted": not rejected,
                "failure_stage": "script_verify" if rejected else None,
                "failure": verdict.error,
            }
        )
    return {
        "schema": SCHEMA,
        "category": "script_corpus_reject",
        **tally(rows),
        **provenance(),
        "diagnostic_only": True,
        "crypto_backend": CRYPTO_BACKEND,
        "native_fallback_used": False,
        "faults_enabled": fault_mode is not None,
        "fault_mode": fault_mode,
        "does_not_prove": ["That scripts which are invalid in any other way are rejected."],
        "results": rows,
    }


def tally(rows: list[Document]) -> Document:
    accepted = sum(row["accepted"] for row in rows)
    result = (
        "failed" if accepted else "incomplete" if FAMILIES - {row["family"] for row in rows} else "passed"
    )
    return {
        "result": result,
        "fixture_count": len(rows),
        "rejected": len(rows) - accepted,
        "accepted": accepted,
    }
