"""A bar chart of ratios, as SVG."""

import math
from dataclasses import dataclass
from html import escape

# Where the bars start, how long the longest is, and the room for the notes after it.
LEFT, LONGEST, NOTES = 130, 330, 310
TOP, ROW = 58, 26


@dataclass
class Bar:
    name: str
    ratio: float
    note: str


def draw(bars: list[Bar], adapter: str) -> str:
    width, bottom = LEFT + LONGEST + NOTES, TOP + ROW * len(bars)
    scale = LONGEST / math.ceil(max(1, *(bar.ratio for bar in bars)))
    device = f"{adapter}, a software rasteriser and not a GPU" if "llvmpipe" in adapter else adapter
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 28}" width="{width}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="22" font-size="15" font-weight="bold">Gridloom\'s speed over the fastest peer\'s</text>',
        f'<text x="12" y="41" fill="#666">On {escape(device)}</text>',
    ]
    for row, bar in enumerate(bars):
        y, length = TOP + ROW * row, scale * bar.ratio
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(bar.name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="19" fill="#3b78c3"/>',
            f'<text x="{LEFT + max(length, scale) + 6:.1f}" y="{y + 14}"><tspan font-weight="bold">{bar.ratio:.1f}x'
            f'</tspan><tspan dx="6" fill="#666">{escape(bar.note)}</tspan></text>',
        ]
    parts += [
        f'<path d="M{LEFT + scale:.1f} {TOP - 4}V{bottom}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{LEFT + scale:.1f}" y="{bottom + 16}" text-anchor="middle" fill="#666">the peer</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
