"""Core's warning that much work has gone into a chain that we hold to be invalid."""

import logging
from collections.abc import Callable

from validator.chain.events import Event, Rejected
from validator.chain.tree import Entry
from validator.chain.view import TipView
from validator.consensus.work import work_from_bits

LEAD_BLOCKS = 6
WARNING = (
    "Warning: Found invalid chain more than 6 blocks longer than our best chain. This could be due to "
    "database corruption or consensus incompatibility with peers."
)

log = logging.getLogger(__name__)


class InvalidChainAlarm:
    """Watches the blocks that are rejected while the node runs, and calls `on_raised` as a warning begins."""

    def __init__(self, view: TipView, on_raised: Callable[[str], None]) -> None:
        self._view, self._on_raised = view, on_raised
        self._best_invalid: Entry | None = None
        view.subscribe(self._hear)

    @property
    def warnings(self) -> list[str]:
        best, tip = self._best_invalid, self._view.tip
        leads = best and best.failed and best.work > tip.work + LEAD_BLOCKS * work_from_bits(tip.bits)
        return [WARNING] if leads else []

    def _hear(self, event: Event) -> None:
        if isinstance(event, Rejected) and event.entry.failed:
            was_raised, best = self.warnings, self._best_invalid
            rivals = [*event.entry.with_descendants(), *([best] if best and best.failed else [])]
            self._best_invalid = max(rivals, key=lambda entry: entry.work)
            if self.warnings and not was_raised:
                log.warning("%s", WARNING)
                self._on_raised(WARNING)
