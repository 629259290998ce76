"""A bar chart as SVG."""

from html import escape

WIDTH, LABELS, ROW, TOP = 720, 240, 24, 40


def bar_chart(title, bars):
    """`bars` are (label, value, whether to highlight it)."""
    scale, height = (WIDTH - LABELS - 60) / max(value for _, value, _ in bars), TOP + ROW * len(bars) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img"'
        ' font-family="sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="12" y="24" font-weight="bold">{escape(title)}</text>',
    ]
    for number, (label, value, highlighted) in enumerate(bars):
        y, length, colour = TOP + ROW * number, value * scale, "#0969da" if highlighted else "#afb8c1"
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="18" fill="{colour}"/>',
            f'<text x="{LABELS + length + 6:.1f}" y="{y + 14}">{value:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
