"""Draws the last column of the table of runs in docs/performance.md: chart.py PAGE > chart.svg."""

import itertools
import sys
from html import escape
from pathlib import Path

ROW, LEFT, WIDTH, TOP = 19, 230, 440, 44


def ratios(page: str) -> list[tuple[str, float]]:
    lines = itertools.dropwhile(lambda line: not line.startswith("| Run |"), page.splitlines())
    rows = [line.strip("| ").split(" | ") for line in itertools.takewhile(lambda line: line.startswith("|"), lines)]
    return [(cells[0], float(cells[-1].split()[0])) for cells in rows[2:]]


def draw(rows: list[tuple[str, float]]) -> str:
    unit, bottom = WIDTH / max(1, *(ratio for _, ratio in rows)), TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 50}" height="{bottom + 24}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-size="14" font-weight="bold">Speed of ggml-fat over the fastest peer</text>',
    ]
    for index, (name, ratio) in enumerate(rows):
        y, colour = TOP + ROW * index, "#2a6fb0" if ratio >= 1 else "#c0392b"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{ratio * unit:.0f}" height="{ROW - 4}" fill="{colour}"/>',
            f'<text x="{LEFT + max(ratio, 1) * unit + 5:.0f}" y="{y + 12}">{ratio:.2f}</text>',
        ]
    parts += [
        f'<path d="M{LEFT + unit:.0f} {TOP - 4}V{bottom + 2}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{LEFT + unit:.0f}" y="{bottom + 16}" text-anchor="middle">as fast as the peer</text>',
    ]
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    print(draw(ratios(Path(sys.argv[1]).read_text(encoding="utf-8-sig"))))
