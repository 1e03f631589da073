"""Storage evidence: imports that are stopped or killed must end where an uninterrupted one does."""

import multiprocessing
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from validator.chain.chain import Chain
from validator.chain.events import Connected, Event
from validator.chain.importing import import_blocks
from validator.consensus.networks import REGTEST, Network
from validator.evidence.census import take_census
from validator.evidence.documents import BadDocument, Document
from validator.evidence.machine import provenance

SCHEMA = "t4node.storage_result.v1"
ENDINGS = ("restart", "crash", "crash")  # at a quarter, half and three quarters of the chain


class _Importer:
    def __init__(self, paths: Sequence[Path], network: Network, workers: int, dbcache: int) -> None:
        self._paths, self._options = paths, (network, workers, dbcache)

    def run(self, datadir: Path, height: int | None = None) -> Document:
        with Chain(datadir, *self._options) as chain:
            chain.height_limit = height
            import_blocks(chain, self._paths)
            chain.save()
            return _figures(chain)

    def reopen(self, datadir: Path) -> Document:
        with Chain(datadir, self._options[0]) as chain:
            return _figures(chain)

    def die(self, datadir: Path, height: int) -> None:
        """In a process of its own: commit on the way to `height`, and be killed there with work unsaved."""

        def hear(event: Event) -> None:
            if isinstance(event, Connected) and event.entry.height == height:
                os.kill(os.getpid(), signal.SIGKILL)

        self.run(datadir, height * 3 // 4)
        with Chain(datadir, *self._options) as chain:
            chain.listeners.append(hear)
            import_blocks(chain, self._paths)


def run_recovery(
    paths: Sequence[Path], network: Network, workers: int, dbcache: int, scratch: Path
) -> Document:
    importer, trials = _Importer(paths, network, workers, dbcache), []
    with TemporaryDirectory(prefix="state-", dir=scratch) as folder:
        reference = importer.run(Path(folder))
    if reference["height"] <= len(ENDINGS):
        raise BadDocument(f"the blocks reach only height {reference['height']}, too few to stop among")
    for place, ending in enumerate(ENDINGS, 1):
        height = reference["height"] * place // (len(ENDINGS) + 1)
        with TemporaryDirectory(prefix="state-", dir=scratch) as folder:
            datadir = Path(folder, "trial")
            if ending == "restart":
                importer.run(datadir, height)
            else:
                child = multiprocessing.get_context("spawn").Process(
                    target=importer.die, args=(datadir, height)
                )
                child.start()
                child.join()
                if child.exitcode != -signal.SIGKILL:
                    raise RuntimeError(f"the import that was to be killed exited with {child.exitcode}")
            reopened = importer.reopen(datadir)
            there = importer.run(Path(folder, "reference"), reopened["height"])
            trial = {"ending": ending, "stopped_at_height": height, "reopened": reopened}
            trials.append(trial | {"reference_there": there, "finished": importer.run(datadir)})
    artifact = {
        "schema": SCHEMA,
        "result": None,
        **provenance(),
        "chain": network.name,
        "synthetic": network.name == REGTEST.name,
        "does_not_prove": [
            "Recovery from a power cut, or from a kill in the middle of a commit.",
            "That the reference is right: it is this node's own uninterrupted import.",
        ],
        "reference": reference,
        "trials": trials,
    }
    return artifact | {"result": "failed" if recovery_failures(artifact) else "passed"}


def recovery_failures(artifact: Document) -> list[str]:
    trials = artifact["trials"]
    failures = [f"no trial is a {ending}" for ending in sorted(set(ENDINGS) - {t["ending"] for t in trials})]
    for trial in trials:
        name = f"the {trial['ending']} at height {trial['stopped_at_height']}"
        if trial["ending"] == "restart" and trial["reopened"]["height"] != trial["stopped_at_height"]:
            failures.append(f"{name} lost work")
        if trial["reopened"] != trial["reference_there"]:
            failures.append(f"{name} left a wrong UTXO set")
        if trial["finished"] != artifact["reference"]:
            failures.append(f"{name} did not finish with the reference's UTXO set")
    return failures


def _figures(chain: Chain) -> Document:
    census = take_census(chain, set_hash=False)
    return {name: census[name] for name in ("height", "hash", "txouts", "hash_serialized_3")}
