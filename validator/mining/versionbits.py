"""BIP9: which version bits a new block sets. No rule depends on them, since every soft fork is buried."""

from collections.abc import Callable
from enum import Enum

from script.block import Header
from validator.chain.tree import Entry
from validator.consensus.networks import Deployment

BASE_VERSION = 0x2000_0000
_TOP_BITS = 0xE000_0000


class Stage(Enum):
    """The values are Core's names in RPC."""

    DEFINED = "defined"
    STARTED = "started"
    LOCKED_IN = "locked_in"
    ACTIVE = "active"
    FAILED = "failed"


class Signalling:
    """Follows one deployment along any branch. Its stage changes only from one period to the next."""

    def __init__(self, deployment: Deployment, ancestor: Callable[[Entry, int], Entry]) -> None:
        self.deployment, self._ancestor = deployment, ancestor
        self._stages: dict[Entry, Stage] = {}  # after each block that ends a period

    def signals(self, entry: Entry) -> bool:
        version = Header.parse(entry.header).version
        return version & _TOP_BITS == BASE_VERSION and bool(version >> self.deployment.bit & 1)

    def stage_after(self, parent: Entry) -> Stage:
        """The stage for a child of `parent`."""
        period, stage, unknown = self.deployment.period, Stage.DEFINED, []
        for height in range(parent.height - (parent.height + 1) % period, -1, -period):
            parent = self._ancestor(parent, height)
            if parent in self._stages:
                stage = self._stages[parent]
                break
            unknown.append(parent)
        for last in reversed(unknown):
            stage = self._stages[last] = self._next(stage, last)
        return stage

    def _next(self, stage: Stage, last: Entry) -> Stage:
        deployment = self.deployment
        if stage is Stage.DEFINED and last.median_time() >= deployment.start_time:
            return Stage.STARTED
        if stage is Stage.STARTED:
            heights = range(last.height - deployment.period + 1, last.height + 1)
            if sum(self.signals(self._ancestor(last, height)) for height in heights) >= deployment.threshold:
                return Stage.LOCKED_IN
            if last.median_time() >= deployment.timeout:
                return Stage.FAILED
        if stage is Stage.LOCKED_IN and last.height + 1 >= deployment.min_activation_height:
            return Stage.ACTIVE
        return stage
