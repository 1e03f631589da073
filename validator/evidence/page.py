"""The report as one HTML page that needs no script, font or network."""

from html import escape
from itertools import pairwise

from validator.evidence.documents import Document
from validator.evidence.report import NOT_RUN, NOT_SHOWN, Table, tables

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --ink: #2b7bba; --dim: #888 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1150px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em } h3 { margin: 1.6em 0 0 } p { margin: .4em 0 }
.wide { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3em 1em .3em 0 }
tr { border-bottom: 1px solid var(--line) }
td { white-space: pre-line; font-variant-numeric: tabular-nums }
.passed { color: #2a9150; font-weight: 600 } .absent, small { color: var(--dim) }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 1.5em }
figure { margin: .6em 0 } figcaption { font-weight: 600; font-size: 13px }
svg { width: 100%; font-size: 11px } text { fill: currentColor } rect { fill: var(--ink) }
line { stroke: var(--line) }
"""
_CLASSES = {"passed": "passed", NOT_RUN: "absent", NOT_SHOWN: "absent"}
_WIDTH, _HEIGHT = 360, 190


def as_page(report: Document) -> str:
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>t4node evidence</title>',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<style>{_STYLE}</style><h1>t4node evidence</h1>",
        "<p>Generated from admitted artifacts. A synthetic chain says nothing of testnet4; ",
        f"<code>{escape(report['official_command'])}</code> runs the official lanes.</p>",
    ]
    parts += [f"<h2>{title}</h2>{_table(table)}" for title, table in tables(report).items()]
    if runs := [_run(lane) for lane in report["lanes"] if lane["status"] != NOT_RUN]:
        parts += [
            "<h2>Runs</h2><p>Stages overlap, and the workers' times add up over all workers.</p>",
            *runs,
        ]
    return "\n".join([*parts, "</html>\n"])


def _table(table: Table) -> str:
    heading, *rows = table
    lines = ["".join(f"<th>{escape(cell)}</th>" for cell in heading)]
    lines += ["".join(f'<td class="{_CLASSES.get(c, "")}">{escape(c)}</td>' for c in row) for row in rows]
    return '<div class="wide"><table>' + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>"


def _run(lane: Document) -> str:
    timing, hardware = lane["timing_summary"], lane["hardware"]
    facts = f"{hardware['cores']} cores of {hardware['cpu']}; commit {lane['source_commit'] or 'unknown'}."
    if lane["emitted_on_the_way_to"]:
        facts += f" Emitted on the way to {lane['emitted_on_the_way_to']}."
    slowest = [
        (f"{row['height']:,} ({row['input_count']:,} inputs)", row["ms"]) for row in timing["slow_blocks"]
    ]
    charts = {
        "Throughput by height, inputs a second": _throughput(timing["course"]),
        "Time by stage": _bars(list(timing["stage_totals_ms"].items())),
        "Slowest blocks, in workers' time": _bars(slowest),
    }
    figures = "".join(
        f'<figure><figcaption>{title}</figcaption><svg role="img" aria-label="{title}" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}">{shapes}</svg></figure>'
        for title, shapes in charts.items()
    )
    return (
        f"<h3>{escape(lane['gate'])}, on {escape(lane['chain'])}</h3><p><small>{escape(facts)}<br>"
        f"It does not prove: {escape(' '.join(lane['does_not_prove']))}</small></p>"
        f'<div class="charts">{figures}</div>'
    )


def _bars(rows: list[tuple[str, float]]) -> str:
    left, room, step = 165, 140, _HEIGHT / 10
    longest = max((ms for _, ms in rows), default=0) or 1
    shapes = []
    for place, (label, ms) in enumerate(rows):
        y, length = place * step, room * ms / longest
        shapes += [
            _text(left - 5, y + 13, label, "end"),
            _box(left, y + 3, length, step - 6),
            _text(left + length + 4, y + 13, f"{ms / 1000:,.1f} s" if ms >= 1000 else f"{ms:.1f} ms"),
        ]
    return "".join(shapes)


def _throughput(course: list[Document]) -> str:
    spans = _spans(course)
    if not spans:
        return _text(0, 20, "Too few blocks to chart")
    left, top, bottom = 50, 8, _HEIGHT - 18
    first, last = min(span[0] for span in spans), max(span[1] for span in spans)
    fastest = max(rate for _, _, rate in spans) or 1
    across = (_WIDTH - left) / (last - first)
    shapes = [_text(left, _HEIGHT - 3, f"{first:,.0f}"), _text(_WIDTH, _HEIGHT - 3, f"{last:,.0f}", "end")]
    for share in (0, 0.5, 1):
        y = bottom - share * (bottom - top)
        shapes.append(f'<line x1="{left}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>')
        shapes.append(_text(left - 5, y + 4, f"{share * fastest:,.0f}", "end"))
    for start, end, rate in spans:
        height = rate / fastest * (bottom - top)
        shapes.append(_box(left + (start - first) * across, bottom - height, (end - start) * across, height))
    return "".join(shapes)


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


def _box(x: float, y: float, width: float, height: float) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"/>'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
