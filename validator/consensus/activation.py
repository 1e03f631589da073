"""Tables of rules in which each row says when it applies."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from validator.consensus.networks import Forks

_Rule = TypeVar("_Rule")


class Row(NamedTuple, Generic[_Rule]):
    """A rule that applies from one soft fork, or from genesis, until another soft fork, or for ever."""

    rule: _Rule
    since: str = ""
    until: str = ""


class RuleTable(Generic[_Rule]):
    """Rules in the order that they run."""

    def __init__(self, rows: Iterable[Row[_Rule]]) -> None:
        self.rows = tuple(rows)
        self._in_force: dict[Forks, list[_Rule]] = {}  # a network has only a few different sets of forks

    def in_force(self, forks: Forks) -> list[_Rule]:
        rules = self._in_force.get(forks)
        if rules is None:
            rules = self._in_force[forks] = [
                rule
                for rule, since, until in self.rows
                if (not since or since in forks) and until not in forks
            ]
        return rules
