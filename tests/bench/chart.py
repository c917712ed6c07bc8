"""Draws ratios as horizontal bars against a line at 1."""
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 680, 190, 60, 44, 28
INK, AHEAD, BEHIND = "#24292f", "#2a78b5", "#c9792b"


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def draw(title: str, baseline: str, ratios: dict[str, float]) -> str:
    unit = (WIDTH - LEFT - RIGHT) / max(1, *ratios.values())
    bottom = TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 32}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}" role="img">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 26, title, 'font-weight="bold" font-size="15"'),
    ]
    for row, (label, ratio) in enumerate(ratios.items()):
        y = TOP + ROW * row
        parts += [
            text(LEFT - 10, y + 18, label, 'text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y + 4}" width="{ratio * unit:.1f}" height="{ROW - 8}" '
            f'fill="{AHEAD if ratio >= 1 else BEHIND}"/>',
            text(LEFT + max(ratio, 1) * unit + 6, y + 18, f"{ratio:.2f}×"),
        ]
    parts += [
        f'<path d="M{LEFT + unit:.1f} {TOP}V{bottom + 4}" stroke="{INK}" stroke-dasharray="4 3"/>',
        text(LEFT + unit, bottom + 20, f"{baseline} = 1", 'text-anchor="middle"'),
        "</svg>\n",
    ]
    return "\n".join(parts)
