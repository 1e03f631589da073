"""How `verify-tx`, `trace` and `corpus` reach the chain."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from validator.cli.options import Settings
from validator.cli.output import USAGE, Failure

if TYPE_CHECKING:
    from validator.spends.lookup import PrevoutFinder, SpendSource
    from validator.spends.reader import Line
    from validator.spends.spend import Spend


@contextmanager
def open_spend_source(settings: Settings) -> Iterator["SpendSource"]:
    from validator.cli.running import running_node
    from validator.cli.session import reading
    from validator.spends.lookup import NotStored, StoredSpends

    with running_node(settings) as node, ExitStack() as stack:
        try:
            yield node or StoredSpends(stack.enter_context(reading(settings)))
        except NotStored as error:
            raise Failure(str(error), USAGE) from None


class Completer(ExitStack):
    """Turns lines into spends. The chain is opened only when a line comes without prevouts."""

    def __init__(self, settings: Settings, height: int | None) -> None:
        super().__init__()
        self._settings, self._height = settings, height

    def spend(self, line: "Line") -> "Spend":
        """Raises Failure if the prevouts must be looked up and there is nowhere to look."""
        from validator.spends.spend import Spend

        if line.prevouts is not None:
            return Spend(line.tx, line.prevouts)
        if isinstance(self._finder, Failure):
            raise Failure(f"no prevouts are given, and {self._finder.message}", self._finder.exit_code)
        return Spend(line.tx, self._finder.prevouts(line.tx))

    @cached_property
    def _finder(self) -> "PrevoutFinder | Failure":
        from validator.spends.lookup import PrevoutFinder

        try:
            with ExitStack() as opening:
                finder = PrevoutFinder(opening.enter_context(open_spend_source(self._settings)), self._height)
                self.push(opening.pop_all())
        except Failure as failure:
            return failure
        return finder
