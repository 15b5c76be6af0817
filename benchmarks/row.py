"""Makes one row of the table of `compare`: row.py NAME.

The input has four lines for each round: ours, upstream, and the other peer in two settings. Each is a speed and a peak
of memory, or zeros for a side that did not run.
"""

import sys
from statistics import median

SIDES = 4


def ratios(ours: list[float], theirs: list[float]) -> str:
    each = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{median(each):.2f} ({min(each):.2f} to {max(each):.2f})"


def main() -> None:
    speeds, peaks = zip(*([float(word) for word in line.split()] for line in sys.stdin), strict=True)
    ours, upstream, *others = (list(speeds[side::SIDES]) for side in range(SIDES))
    # The fastest side is chosen once, or the luck of each round would favour the peers.
    other = max(others, key=median)
    cells = [
        sys.argv[1],
        *(f"{median(side):.1f}" if any(side) else "-" for side in (ours, upstream, other)),
        f"{peaks[0] / peaks[1]:.2f}",
        ratios(ours, upstream),
        ratios(ours, max(upstream, other, key=median)),
    ]
    print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
