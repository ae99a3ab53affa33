"""A bar chart of each reader's geometric mean time, as SVG."""

import statistics
from html import escape

ROW_HEIGHT, LABEL_WIDTH, MAX_BAR_WIDTH = 28, 250, 380


def render_svg(times: dict[str, dict[str, float]]) -> str:
    means = {name: statistics.geometric_mean(row.values()) for name, row in times.items()}
    height, elements = ROW_HEIGHT * (len(means) + 1) + 12, []
    for row, (name, mean) in enumerate(means.items(), 1):
        y, width = ROW_HEIGHT * row + 8, MAX_BAR_WIDTH * mean / max(means.values())
        colour = "#0b7285" if name.startswith("fumehood") else "#adb5bd"
        elements += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{y}" width="{width:.0f}" height="20" fill="{colour}"/>',
            f'<text x="{LABEL_WIDTH + width + 6:.0f}" y="{y + 14}">{mean:.0f}</text>',
        ]
    title = "Milliseconds from URL to text (geometric mean of the pages)"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABEL_WIDTH + MAX_BAR_WIDTH + 50}"'
            f' height="{height}" font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            f'<text x="{LABEL_WIDTH}" y="22" font-weight="bold">{title}</text>',
            *elements,
            "</svg>\n",
        ]
    )
