"""A report as lines of text, and as JSON."""

from collections.abc import Iterator
from typing import Any

from validator.spends.inquiry import Report

WORDS = {True: "valid", False: "INVALID", None: "undecided"}
NOT_CHECKED = "Not checked without a chain: unspent prevouts, maturity, lock times and relay."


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
        yield f"relay: {report.relay}"
