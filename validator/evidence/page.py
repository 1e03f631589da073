"""The report as one HTML page that needs no script, font or network. The template escapes every value."""

from itertools import pairwise

from jinja2 import Environment, PackageLoader, StrictUndefined

from validator.chain.stages import STAGE_NAMES
from validator.evidence.documents import Document
from validator.evidence.report import NOT_RUN, NOT_SHOWN, tables

_CLASSES = {"passed": "passed", NOT_RUN: "absent", NOT_SHOWN: "absent"}
_STAGES = {"p2p_fetch": "Wait for peers", **STAGE_NAMES}
_BUSY = "block_connect_store_commit"  # the time for which any stage was at work, so it is no stage itself
LEAST_SPAN_MS = 2000
MOST_SPANS = 25


def as_page(report: Document) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"number": "{:,.0f}".format, "spans": _spans, "stages": _stages}
    runs = [lane for lane in report["lanes"] if lane["status"] != NOT_RUN]
    template = environment.get_template("page.html")
    return template.render(report=report, tables=tables(report), runs=runs, classes=_CLASSES)


def _spans(course: list[Document], counted: str = "inputs") -> list[tuple[float, float, float]]:
    """Each span's heights, and its rate of `counted`.

    Verdicts come in bursts, after the work for them, so only a span that is longer than a burst has a true
    rate. A short run is therefore one span.
    """
    kept = course[-1:]
    for point in reversed(course[1:]):  # backwards, so that a burst goes with the wait before it
        least = max(course[-1]["ms"] / MOST_SPANS, LEAST_SPAN_MS)
        if kept[0]["ms"] - point["ms"] >= least and point["ms"] >= least:
            kept.insert(0, point)
    return [
        (a["height"], b["height"], 1000 * max(b[counted] - a[counted], 0) / (b["ms"] - a["ms"]))
        for a, b in pairwise(course[:1] + kept)
        if b["height"] > a["height"] and b["ms"] > a["ms"]
    ]


def _stages(totals: dict[str, float]) -> dict[str, float]:
    return {_STAGES.get(name, name): ms for name, ms in totals.items() if name != _BUSY}
