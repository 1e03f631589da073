"""Runs the scripts of a transaction that asks to enter the pool."""

from collections.abc import Sequence

from script.coin import amount_of, script_of
from script.curve import Verifier
from script.errors import ScriptErrorCode
from script.machine import Machine
from script.transaction import Transaction
from validator.consensus.inputs import Funding, check_scripts
from validator.consensus.rejection import Rejection


class Scripts:
    def __init__(self) -> None:
        self._verifier = Verifier()

    def check(
        self, tx: Transaction, coins: Sequence[bytes], flags: int
    ) -> tuple[int, ScriptErrorCode] | None:
        funding = Funding(0, list(map(amount_of, coins)), list(map(script_of, coins)))
        try:
            check_scripts(tx, funding, Machine(flags, self._verifier))
        except Rejection as rejection:
            assert rejection.input_index is not None and rejection.script_error
            return rejection.input_index, rejection.script_error
        return None
