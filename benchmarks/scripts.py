"""Shows that a tapscript's time follows its size, beside the kernel: python -m benchmarks.scripts"""

import time
from collections.abc import Callable

import click

from script import opcodes as op
from script.program import push, push_number
from script.transaction import Transaction, TxIn, TxOut
from validator.spends.spend import Spend, judge
from validator.synthetic.keys import Signer
from validator.synthetic.locks import tapscript_lock

SIZES = (250_000, 1_000_000, 3_990_000)

_TRUE, _DROP = bytes([op.OP_1]), bytes([op.OP_DROP])
_IF, _ENDIF = bytes([op.OP_IF]), bytes([op.OP_ENDIF])

# Each gives a valid script of about this many bytes.
SHAPES: dict[str, Callable[[int], bytes]] = {
    "pushes": lambda size: (push(bytes(520)) + _DROP) * (size // 524) + _TRUE,
    "nested IF": lambda size: (_TRUE + _IF) * (size // 3) + _ENDIF * (size // 3) + _TRUE,
    "skipped IF": lambda size: b"\x00" + _IF * (size // 2) + _ENDIF * (size // 2) + _TRUE,
    "ROLL at depth 999": lambda size: (
        _TRUE * 999 + (push_number(998) + bytes([op.OP_ROLL])) * (size // 4 - 499) + _DROP * 998
    ),
    "hashing": lambda size: _TRUE + bytes([op.OP_SHA256]) * size,
}


def tapscript_spend(shape: str, size: int) -> Spend:
    lock = tapscript_lock(Signer(), SHAPES[shape](size), [])
    tx = Transaction.build([TxIn(bytes(36), witness=[lock.script, lock.control])], [TxOut(0, b"")])
    return Spend(tx, [TxOut(0, lock.script_pubkey)])


@click.command()
def main() -> None:
    from benchmarks.spends import kernel_accepts

    click.echo("CPU nanoseconds a byte: ours (the kernel's)")
    click.echo(f"{'':<18}" + "".join(f"{size:>14,}" for size in SIZES))
    for shape in SHAPES:
        cells = []
        for size in SIZES:
            spend = tapscript_spend(shape, size)
            raw, prevouts = spend.tx.serialize(), [prevout for prevout in spend.prevouts if prevout]
            started = time.process_time_ns()
            we_accept = judge(spend).valid
            ours = time.process_time_ns() - started
            if not (we_accept and kernel_accepts(raw, prevouts)):
                raise click.ClickException(f"{shape} was rejected")
            theirs = time.process_time_ns() - started - ours
            cells.append(f"{ours / size:.0f} ({theirs / size:.0f})")
        click.echo(f"{shape:<18}" + "".join(f"{cell:>14}" for cell in cells))


if __name__ == "__main__":
    main()
