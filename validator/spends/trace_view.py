"""An inspection as JSON, and as text that fits a terminal."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any

from script.hashes import to_hex
from script.machine import MAX_ITEM_SIZE
from script.trace import COMMITMENT, Check, Step, Top
from script.transaction import format_outpoint
from validator.spends.diagnosis import Message, has_high_s
from validator.spends.inspector import Inspection, failing_inputs
from validator.spends.wording import (
    NO_CAUSE,
    NOT_CHECKED,
    ONLY_AS_GIVEN,
    chain_facts,
    chain_lines,
    is_valid_only_as_given,
)

USUAL_WIDTH = 80
HIGH_S = "its S is high, which a block allows and relay does not"
FIELD_BYTES = 256  # a longer field of a message is cut short

_WHOLE_BYTES = 8  # a longer item is shortened in the table
_CHECK_LABELS = {
    "ecdsa": ("sighash", "key", "signature"),
    "schnorr": ("sighash", "key", "signature"),
    "tweak": ("tweak", "internal_key", "output_key"),
}


def trace_json(inspection: Inspection) -> dict[str, Any]:
    """`valid` is the transaction's verdict. `error` is the input's, or else the transaction's."""
    report, index, trace, diagnosis = inspection
    tx, prevout = report.spend.tx, report.spend.prevouts[index]
    assert prevout
    error, detail = (trace.error.name, trace.error.value) if trace.error else _other_fault(inspection)
    return {
        "txid": to_hex(tx.txid),
        "input": index,
        "spends": format_outpoint(tx.outpoints[index]),
        "amount": prevout.amount,
        "script_pubkey": prevout.script_pubkey.hex(),
        "valid": False if trace.error else report.verdict.valid,
        "input_valid": trace.error is None,
        "error": error,
        "detail": detail,
        "failed_step": trace.step_count - 1 if trace.error else None,
        "step_count": trace.step_count,
        "diagnosis": diagnosis and diagnosis.to_json(),
        **chain_facts(report),
        "steps": list(map(_step_json, trace.steps)),
    }


def _other_fault(inspection: Inspection) -> tuple[str | None, str | None]:
    verdict = inspection.report.verdict
    if (index := next(failing_inputs(inspection.report), None)) is not None:
        return verdict.inputs[index].error, f"input {index}: {verdict.inputs[index].detail}"
    if verdict.rejection:
        return verdict.rejection.reason, verdict.rejection.detail
    for index, (valid, error, detail) in enumerate(verdict.inputs):
        if valid is None:
            return error, f"input {index}: {detail}"
    return None, None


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
        "checks": [
            {"kind": check.kind, "valid": check.valid, **check_values(check)} for check in step.checks
        ],
    }


def check_values(check: Check) -> dict[str, str]:
    values = (check.digest.hex(), check.key.hex(), check.proof[:MAX_ITEM_SIZE].hex())
    return dict(zip(_CHECK_LABELS[check.kind], values, strict=True))


def check_title(check: Check) -> str:
    is_high = check.valid and check.kind == "ecdsa" and has_high_s(check.proof)
    return f"{check.kind} check: {'passes' if check.valid else 'FAILS'}" + f"; {HIGH_S}" * is_high


def field_text(data: bytes) -> str:
    return data[:FIELD_BYTES].hex() + f"..[{len(data)}]" * (len(data) > FIELD_BYTES)


def conclusion(inspection: Inspection) -> str:
    """It starts with "valid" only if the whole transaction is."""
    report, index, trace, _ = inspection
    if trace.error:
        last = trace.steps[-1]
        where = "" if last.offset is None else f" ({last.name} at offset {last.offset} of {last.script})"
        return f"INVALID at step {last.number}{where}: {trace.error.name}: {trace.error.value}"
    if not report.verdict.valid:
        word = "undecided" if report.verdict.valid is None else "INVALID"
        why = ": ".join(filter(None, _other_fault(inspection)))
        return f"{word}, although the scripts of input {index} pass: {why}"
    if is_valid_only_as_given(report):
        return ONLY_AS_GIVEN
    if not trace.steps:
        return "valid: no script runs, as this witness version has no rules yet"
    if trace.steps[-1].action == COMMITMENT:
        return (
            "valid: the script does not run, as it holds an OP_SUCCESS or its leaf version has no rules yet"
        )
    return "valid"


def remarks(inspection: Inspection) -> Iterator[str]:
    """All that is said of the input and its transaction besides the conclusion."""
    report, index, trace, diagnosis = inspection
    if diagnosis:
        yield from (f"Cause: {cause.text}" for cause in diagnosis.causes)
        if not diagnosis.causes:
            yield f"{NO_CAUSE * bool(diagnosis.message)} {diagnosis.hint}".strip()
    if trace.error and (others := [n for n in failing_inputs(report) if n != index]):
        more = f" and {len(others) - 10} more" * (len(others) > 10)
        yield f"Other inputs that fail: {', '.join(map(str, others[:10]))}{more}."
    if trace.error and (rejection := report.verdict.rejection):
        yield f"The transaction is also refused: {rejection}."
    yield from chain_lines(report)
    if report.unchecked and report.verdict.valid:
        yield NOT_CHECKED


class TraceText:
    """Without a `width`, the table is laid out for 80 columns, but no value or sentence is broken."""

    def __init__(self, width: int | None) -> None:
        self._width = width and max(width, 60)

    def lines(self, inspection: Inspection) -> Iterator[str]:
        spend, index = inspection.report.spend, inspection.input_index
        prevout = spend.prevouts[index]
        assert prevout
        yield from self._wrapped(f"input {index} of {to_hex(spend.tx.txid)}")
        yield from self._wrapped(f"spends {format_outpoint(spend.tx.outpoints[index])}")
        yield f"amount {prevout.amount} sat"
        yield ""
        yield from self._table(inspection.trace.steps, inspection.trace.step_count)
        if inspection.diagnosis and inspection.diagnosis.message:
            yield from self._message(inspection.diagnosis.message)
        yield ""
        for text in (*remarks(inspection), conclusion(inspection)):
            yield from self._wrapped(text)

    def _table(self, steps: list[Step], count: int) -> Iterator[str]:
        operations = list(map(_operation, steps))
        widest = max(map(len, ["operation", *operations]))
        digits = max(len(str(count)), len("step"))
        places = max(len(str(step.offset)) for step in steps) if steps else 0

        def row(number: object, offset: object, operation: str, stacks: str) -> list[str]:
            head = f"{number:>{digits}}  {offset:>{max(places, 6)}}  {operation:<{widest}}  "
            room = max((self._width or USUAL_WIDTH) - len(head), 17)
            first, *rest = [stacks] if len(stacks) <= room else wrap(stacks, room, break_on_hyphens=False)
            return [(head + first).rstrip(), *(" " * len(head) + line for line in rest)]

        if steps:
            yield from row("step", "offset", "operation", "stack, top last")
        indent, expected, role = " " * (digits + 2), 0, "input"
        for step, operation in zip(steps, operations, strict=True):
            if step.number > expected:
                yield f"{indent}... steps {expected} to {step.number - 1} are left out; see --from-step"
            if step.script not in (role, "input"):
                yield f"{indent}{step.script}:"
            expected, role = step.number + 1, step.script
            yield from row(step.number, "" if step.offset is None else step.offset, operation, _stacks(step))
            for check in step.checks:
                yield from self._wrapped(check_title(check), indent)
                for label, value in check_values(check).items():
                    yield from self._value(f"{indent}  {label:<12} ", value)

    def _message(self, message: Message) -> Iterator[str]:
        yield ""
        yield f"The signature at step {message.step} must sign this {message.version} message:"
        if not message.fields:
            yield from self._wrapped(
                "none: for SINGLE without its output, the digest is the number one", "  "
            )
        for name, data, meaning in message.fields:
            text = field_text(data)
            if len(text) <= 16:
                yield f"  {name:<18} {text:<16}  {meaning}".rstrip()
            else:
                yield from self._value(f"  {name:<18} ", meaning)
                yield from self._wrapped(text, "      ")

    def _value(self, label: str, value: str) -> Iterator[str]:
        """On a line of its own if need be, so that a hash is never broken."""
        if not self._width or len(label) + len(value) <= self._width:
            yield label + value
        else:
            yield label.rstrip()
            yield from self._wrapped(value, " " * (len(label) - len(label.lstrip()) + 2))

    def _wrapped(self, text: str, indent: str = "") -> list[str]:
        if not self._width:
            return [indent + text]
        later = indent or "  "
        return wrap(text, self._width, initial_indent=indent, subsequent_indent=later, break_on_hyphens=False)


def _operation(step: Step) -> str:
    return f"{step.name} {short_item(step.data)}" if step.data else step.name


def _stacks(step: Step) -> str:
    if step.skipped:
        return "(skipped)"
    return _items(step.stack) + (f"  | alt: {_items(step.altstack)}" if step.altstack.size else "")


def _items(top: Top) -> str:
    hidden = top.size - len(top.items)
    return " ".join([f"({hidden} more)"] * bool(hidden) + list(map(short_item, top.items)))


def short_item(item: bytes) -> str:
    if len(item) <= _WHOLE_BYTES:
        return item.hex() or "''"
    return f"{item[:3].hex()}..{item[-2:].hex()}[{len(item)}]"
