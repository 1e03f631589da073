"""A trace as JSON, and as a table."""

from collections.abc import Iterator
from typing import Any

from script.machine import MAX_ITEM_SIZE
from script.trace import COMMITMENT, Check, Step, Top, Trace

_WHOLE_BYTES = 8  # a longer item is shortened in the table
_CHECK_LABELS = {
    "ecdsa": ("sighash", "key", "signature"),
    "schnorr": ("sighash", "key", "signature"),
    "tweak": ("tweak", "internal_key", "output_key"),
}


def trace_json(trace: Trace) -> dict[str, Any]:
    return {
        "valid": trace.error is None,
        "error": trace.error.name if trace.error else None,
        "detail": trace.error.value if trace.error else None,
        "failed_step": trace.step_count - 1 if trace.error else None,
        "step_count": trace.step_count,
        "steps": list(map(_step_json, trace.steps)),
    }


def _step_json(step: Step) -> dict[str, Any]:
    return {
        "step": step.number,
        "script": step.script,
        "offset": step.offset,
        "op": step.name,
        "data": step.data[:MAX_ITEM_SIZE].hex(),  # a longer push fails, and may be megabytes
        "data_size": len(step.data),
        "skipped": step.skipped,
        "stack": [item.hex() for item in step.stack.items],
        "stack_size": step.stack.size,
        "altstack": [item.hex() for item in step.altstack.items],
        "altstack_size": step.altstack.size,
        "checks": [{"kind": check.kind, "valid": check.valid, **_values(check)} for check in step.checks],
    }


def _values(check: Check) -> dict[str, str]:
    values = (check.digest.hex(), check.key.hex(), check.proof.hex())
    return dict(zip(_CHECK_LABELS[check.kind], values, strict=True))


def trace_table(trace: Trace) -> Iterator[str]:
    operations = list(map(_operation, trace.steps))
    width = max(map(len, ["operation", *operations]))
    digits = max(len(str(trace.step_count)), len("step"))

    def row(number: object, script: str, offset: object, operation: str, stacks: str) -> str:
        return f"{number:>{digits}}  {script:<14} {offset:>7}  {operation:<{width}}  {stacks}".rstrip()

    if trace.steps:
        yield row("step", "script", "offset", "operation", "stack afterwards (top last)")
    indent, expected = " " * (digits + 2), 0
    for step, operation in zip(trace.steps, operations, strict=True):
        if step.number > expected:
            yield f"{indent}... steps {expected} to {step.number - 1} are left out; see --from-step"
        expected = step.number + 1
        yield row(
            step.number, step.script, "" if step.offset is None else step.offset, operation, _stacks(step)
        )
        for check in step.checks:
            yield f"{indent}{check.kind} check: {'passes' if check.valid else 'FAILS'}"
            yield from (f"{indent}  {label:<12} {value}" for label, value in _values(check).items())
    if trace.error:
        last = trace.steps[-1]
        where = "" if last.offset is None else f" ({last.name} at offset {last.offset} of {last.script})"
        yield f"INVALID at step {last.number}{where}: {trace.error.name}: {trace.error.value}"
    elif not trace.steps:
        yield "valid: no script runs, as this witness version has no rules yet"
    elif trace.steps[-1].action == COMMITMENT:
        yield "valid: the script does not run, as it holds an OP_SUCCESS or its leaf version has no rules yet"
    else:
        yield "valid"


def _operation(step: Step) -> str:
    return f"{step.name} {_item(step.data)}" if step.data else step.name


def _stacks(step: Step) -> str:
    if step.skipped:
        return "(skipped)"
    return _items(step.stack) + (f"  | alt: {_items(step.altstack)}" if step.altstack.size else "")


def _items(top: Top) -> str:
    hidden = top.size - len(top.items)
    return " ".join([f"({hidden} more)"] * bool(hidden) + list(map(_item, top.items)))


def _item(item: bytes) -> str:
    if len(item) <= _WHOLE_BYTES:
        return item.hex() or "''"
    return f"{item[:3].hex()}..{item[-2:].hex()}[{len(item)}]"
