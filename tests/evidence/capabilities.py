"""Runs the tests that show each full-node capability, and records what they gave."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from validator.evidence.artifact import checks_artifact
from validator.evidence.documents import Document

ROOT = Path(__file__).resolve().parents[2]
TESTS = {
    "peer rotation": ["node/test_strangers.py::test_keeps_eight_peers_rotates_them_and_remembers_them"],
    "header serving": ["node/test_serving.py::test_getheaders"],
    "block serving": ["node/test_serving.py::test_only_validated_blocks_are_served"],
    "block announcement": ["node/test_serving.py::test_new_tips_are_announced_as_each_peer_prefers"],
    "fork choice": [
        "chain/test_fork_choice.py::test_one_real_block_outweighs_many_cheap_ones",
        "chain/test_fork_choice.py::test_the_first_whole_block_wins_a_tie",
    ],
    "reorganisation": [
        "chain/test_fork_choice.py::test_a_failed_reorganisation_returns_to_the_old_tip",
        "node/test_following.py::test_follows_announced_blocks_and_forks",
    ],
    "mempool admission": [
        "mempool/test_pool.py::test_admits_a_payment_and_mines_it",
        "mempool/test_recording.py::test_answers_are_cores_recorded_ones",
    ],
    "mempool rejection": [
        "mempool/test_pool.py::test_refuses_with_cores_reason_and_changes_nothing",
        "mempool/test_pool.py::test_a_full_pool_evicts_the_worst_and_asks_more",
    ],
    "transaction relay": [
        "relay/test_relay.py::test_an_announced_transaction_is_fetched_after_a_delay_and_passed_on",
        "relay/test_relay.py::test_an_orphan_has_its_parent_fetched_and_then_follows_it_in",
        "relay/test_relay.py::test_nothing_is_wanted_during_the_first_sync",
    ],
    "crash recovery": ["faults/test_power_loss.py::test_a_cut_at_any_sync_loses_nothing_that_was_committed"],
    "bad-peer safety": [
        "node/test_bad_peers.py::test_sync_finishes_beside_a_bad_peer",
        "node/test_bad_peers.py::test_fuzzed_messages_cost_only_the_connection",
    ],
    "resource bounds": [
        "node/test_bad_peers.py::test_large_blocks_wait_in_the_network_while_validation_is_behind",
        "node/test_serving.py::test_inbound_slots_are_bounded_and_freed",
        "node/test_strangers.py::test_stale_tips_from_strangers_are_bounded",
    ],
}


def run_capability_tests() -> Document:
    named = [(capability, f"tests/{test}") for capability, tests in TESTS.items() for test in tests]
    with TemporaryDirectory() as scratch:
        results = Path(scratch, "results.xml")
        command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={results}"]
        subprocess.run(command + [test for _, test in named], cwd=ROOT, check=False)
        cases = list(ElementTree.parse(results).iter("testcase"))
    outcomes: dict[str, set[bool]] = {}
    for case in cases:  # one that failed or was skipped has a child element
        test = f"{case.attrib['classname'].replace('.', '/')}.py::{case.attrib['name'].partition('[')[0]}"
        outcomes.setdefault(test, set()).add(len(case) == 0)
    rows = [
        {"name": test, "capability": shows, "passed": outcomes.get(test) == {True}} for shows, test in named
    ]
    return checks_artifact("capabilities", "make evidence", rows, "Anything about the public network.")
