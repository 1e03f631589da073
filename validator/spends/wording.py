"""A report as lines of text, and as JSON."""

from collections.abc import Iterator
from typing import Any

from script.hashes import to_hex
from validator.spends.inquiry import Report

WORDS = {True: "valid", False: "INVALID", None: "undecided"}
ONLY_AS_GIVEN = "valid only with the prevouts that were given: this chain does not hold them unspent"
NO_CAUSE = "None of the usual mistakes makes the signature verify."
NOT_CHECKED = "Not checked without a chain: unspent prevouts, maturity, lock times and relay."


def is_valid_only_as_given(report: Report) -> bool:
    """It is valid in itself, but this chain lacks its coins, or they are spent."""
    return bool(report.verdict.valid and report.next_block and not report.next_block.allowed)


def chain_facts(report: Report) -> dict[str, Any]:
    return {
        "next_block": report.next_block and report.next_block._asdict(),
        "relay": report.relay and report.relay._asdict(),
        "confirmed_at": report.confirmed_at,
        "unchecked": report.unchecked,
    }


def chain_lines(report: Report) -> Iterator[str]:
    if report.confirmed_at is not None:
        yield f"confirmed at height {report.confirmed_at}"
    if report.next_block:
        yield f"next block: {report.next_block}"
    if relay := report.relay:
        # Core goes on to name the transaction twice and the outpoint, which would bury the reason.
        detail = relay.detail.partition(f" of {to_hex(report.verdict.txid)} (wtxid ")[0]
        yield f"relay: {relay._replace(detail=detail)}"
