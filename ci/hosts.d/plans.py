"""Judges what GGML_FAT_PLAN wrote while a dense model generated past a step in its cache's size: plans.py FILE."""

import sys
from itertools import pairwise
from pathlib import Path

MOST_WAITS = 5


def main() -> None:
    graphs = [text.splitlines() for text in Path(sys.argv[1]).read_text().split("ggml-fat-plan 1\n")[1:]]
    # The first token after the prompt needs a plan of its own.
    revisions = [graph[0].split()[3].removeprefix("plan=") for graph in graphs[-11:]]
    stages = graphs[-1][1:]
    starts = [index for index, stage in enumerate(stages) if "FLASH_ATTN_EXT" in stage]
    waits = [int(stage.split()[1].removeprefix("waits=")) for stage in stages]
    most = max(sum(waits[start:end]) for start, end in pairwise(starts))
    print(f"result: at most {most} waits a layer; plans {', '.join(f'{revisions.count(kind)} {kind}' for kind in sorted(set(revisions)))}")
    sys.exit(most > MOST_WAITS or set(revisions) != {"kept", "checked"})


if __name__ == "__main__":
    main()
