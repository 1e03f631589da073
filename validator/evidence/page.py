"""The report as one HTML page that needs no script, font or network. The template escapes every value."""

from itertools import pairwise

from jinja2 import Environment, PackageLoader, StrictUndefined

from validator.evidence.documents import Document
from validator.evidence.report import NOT_RUN, NOT_SHOWN, tables

_CLASSES = {"passed": "passed", NOT_RUN: "absent", NOT_SHOWN: "absent"}


def as_page(report: Document) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"number": "{:,.0f}".format, "spans": _spans}
    runs = [lane for lane in report["lanes"] if lane["status"] != NOT_RUN]
    template = environment.get_template("page.html")
    return template.render(report=report, tables=tables(report), runs=runs, classes=_CLASSES)


def _spans(course: list[Document]) -> list[tuple[float, float, float]]:
    """Verdicts come in bursts, so points that are close in time are joined, lest a burst look like speed."""
    kept = course[-1:]
    for point in reversed(course):  # backwards, so that a burst goes with the wait before it
        if kept[0]["ms"] - point["ms"] > min(course[-1]["ms"] / 8, 500):
            kept.insert(0, point)
    kept[:1] = course[:1]
    return [
        (a["height"], b["height"], 1000 * max(b["inputs"] - a["inputs"], 0) / (b["ms"] - a["ms"]))
        for a, b in pairwise(kept)
        if b["height"] > a["height"] and b["ms"] > a["ms"]
    ]
