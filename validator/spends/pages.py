"""Self-contained pages: one that steps through an input, and one that lists a block's transactions.

Templates escape every value, and the script sets only text. Each page's policy lets the browser run the
page's own script and style, by their hashes, and fetch nothing.
"""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from script.hashes import sha256, to_hex
from script.machine import MAX_ITEM_SIZE
from script.trace import Step, Top
from script.transaction import format_outpoint
from validator.spends.inspector import Inspection
from validator.spends.trace_view import check_title, check_values, conclusion, field_text, remarks
from validator.spends.wording import is_valid_only_as_given

DOCTYPE = b"<!doctype html>"


class Link(NamedTuple):
    text: str
    target: str


def render(template: str, **facts: Any) -> str:
    return _environment().get_template(template).render(facts)


def trace_page(
    inspection: Inspection, links: Sequence[Link] = (), first_step: int = 0, can_page: bool = False
) -> str:
    """If it `can_page`, steps that were left out are linked as `?from=N`."""
    report, index, trace, diagnosis = inspection
    tx, items = report.spend.tx, _Items()
    message = diagnosis and diagnosis.message
    steps = [_step(step, items) for step in trace.steps]
    # A false signature check does not end a script, but it is what the reader has come to see.
    focus = message.step if message else trace.step_count - 1 if trace.error else first_step
    data = {
        "steps": steps,
        "items": [item.hex() for item in items.numbers],
        "count": trace.step_count,
        "failed": trace.step_count - 1 if trace.error else None,
        "focus": focus,
        "canPage": can_page,
    }
    return render(
        "trace.html",
        txid=to_hex(tx.txid),
        index=index,
        outpoint=format_outpoint(tx.outpoints[index]),
        prevout=report.spend.prevouts[index],
        valid=False if trace.error else None if is_valid_only_as_given(report) else report.verdict.valid,
        conclusion=conclusion(inspection),
        remarks=list(filter(None, [*remarks(inspection), report.warning and f"Note: {report.warning}."])),
        message=message,
        links=links,
        data=data,
    )


class _Items:
    """An item stays on the stack for many steps, so the page holds it once."""

    def __init__(self) -> None:
        self.numbers: dict[bytes, int] = {}

    def number(self, item: bytes) -> int:
        return self.numbers.setdefault(item[:MAX_ITEM_SIZE], len(self.numbers))

    def top(self, top: Top) -> dict[str, Any]:
        return {"size": top.size, "items": list(map(self.number, top.items))}


def _step(step: Step, items: _Items) -> dict[str, Any]:
    return {
        "number": step.number,
        "script": step.script,
        "offset": step.offset,
        "op": step.name,
        "data": items.number(step.data),
        "skipped": step.skipped,
        "stack": items.top(step.stack),
        "alt": items.top(step.altstack),
        "checks": [
            {"title": check_title(check), "valid": check.valid, "values": list(check_values(check).items())}
            for check in step.checks
        ],
    }


@cache
def _environment() -> Environment:
    loader = PackageLoader("validator.spends", "templates")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    folder = files("validator.spends") / "templates"
    style, script = ((folder / name).read_text(encoding="utf-8") for name in ("style.css", "trace.js"))
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    environment.globals |= {"style": style, "script": script, "policy": policy}
    environment.filters |= {
        "sat": "{:,} sat".format,
        "field": field_text,
        "hash": to_hex,
        "outpoint": format_outpoint,
    }
    return environment


def _source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode())).decode()}'"
