"""Ratios to Core's time as an SVG bar chart."""

from collections.abc import Mapping
from html import escape

LEFT, TOP, BARS_WIDTH, ROW = 250, 44, 400, 26


def ratio_chart(ratios: Mapping[str, float]) -> str:
    scale, bottom = BARS_WIDTH / max(1, *ratios.values()), TOP + ROW * len(ratios)
    core = LEFT + scale
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + BARS_WIDTH + 60}" height="{bottom + 10}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="18" font-weight="bold">Wall time of import on synthetic chains</text>',
        f'<text x="{core:.0f}" y="{TOP - 7}" text-anchor="middle">Bitcoin Core</text>',
        f'<path d="M{core:.0f} {TOP - 3}V{bottom}" stroke="#888" stroke-dasharray="4 3"/>',
    ]
    for place, (label, ratio) in enumerate(ratios.items()):
        y, width = TOP + ROW * place, round(ratio * scale)
        colour = "#1b7f5c" if ratio <= 1 else "#b4651a"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 15}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{width}" height="20" fill="{colour}"/>',
            f'<text x="{LEFT + width - 6}" y="{y + 15}" text-anchor="end" fill="white">{ratio:.2f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
