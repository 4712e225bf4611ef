"""Draws the speed-ups of a Markdown table that `table` printed, as SVG on standard output."""

import argparse
from pathlib import Path
from xml.sax.saxutils import escape

WIDTH, LABELS, ROW, TOP = 640, 200, 22, 34
INK, BAR = "#768390", "#347dd6"  # legible on light and dark pages


def speed_ups(text: str) -> dict[str, float]:
    """Reads the first table that has a column of them."""
    found: dict[str, float] = {}
    column = 0
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if found and len(cells) <= column:
            break
        if "speed-up" in cells:
            column = cells.index("speed-up")
        elif column and cells[column].endswith("x"):
            found[cells[0]] = float(cells[column].removesuffix("x"))
    return found


def draw(rows: dict[str, float]) -> str:
    unit, height = (WIDTH - LABELS - 50) / max(rows.values()), TOP + ROW * len(rows) + 20
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        f' font-family="sans-serif" font-size="13" fill="{INK}">',
        '<text y="16" font-weight="bold">Speed of a training step, by workload and batch</text>',
    ]
    for i, (name, ratio) in enumerate(rows.items()):
        y, length = TOP + ROW * i, ratio * unit
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 12}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length:.0f}" height="15" fill="{BAR}"/>',
            f'<text x="{LABELS + length + 6:.0f}" y="{y + 12}">{ratio:.1f}x</text>',
        ]
    x = f"{LABELS + unit:.0f}"
    parts += [
        f'<path d="M{x} {TOP - 6}V{height - 18}" stroke="{INK}" stroke-dasharray="3"/>',
        f'<text x="{x}" y="{height - 4}" text-anchor="middle">the fastest peer</text>',
        "</svg>",
    ]
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    print(draw(speed_ups(parser.parse_args().page.read_text(encoding="utf-8"))))


if __name__ == "__main__":
    main()
