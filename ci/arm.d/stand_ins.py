"""stand_ins.py TIER OURS UPSTREAM [TYPE COLUMNS]...: judges a tier from the blocks that blocks.c counted.

Prints the instructions that each product executed over upstream's, and what llvm-mca makes of each tile's inner loop.
Fails if the geometric mean of the ratios is above 1.
"""

import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

LLVM = "19"
FEATURES = "-mattr=+dotprod,+fullfp16,+i8mm"
# The cores that each tier is modelled on, with the multiplies that they can start in a cycle.
CORES = {"armv8.2_2": {"neoverse-n1": 2, "neoverse-v2": 4}, "armv8.6_1": {"neoverse-v2": 4}}
ITERATIONS = 200


@dataclass
class Block:
    count: int
    address: int
    words: list[int]


def intervals(path: str) -> list[list[Block]]:
    def block(line: str) -> Block:
        count, address, *words = (int(field, 16) for field in line.split())
        return Block(count, address, words)

    return [[block(line) for line in text.splitlines()] for text in Path(path).read_text().split("interval\n")[1:]]


def instructions(blocks: list[Block]) -> int:
    return sum(block.count * len(block.words) for block in blocks)


def backward_branch(word: int) -> int | None:
    """How many instructions a conditional branch goes back."""
    is_conditional = word >> 24 == 0x54 or word >> 25 & 0x3F == 0x1A
    return (1 << 19) - (word >> 5 & 0x7FFFF) if is_conditional and word >> 23 & 1 else None


def inner_loop(blocks: list[Block]) -> list[int]:
    """The loop around the block that executed the most instructions. A page's end can cut it into several blocks."""
    code = {block.address + 4 * i: word for block in blocks for i, word in enumerate(block.words)}
    end = max(blocks, key=lambda block: block.count * len(block.words)).address
    while (back := backward_branch(code[end])) is None:
        end += 4
    return [code[address] for address in range(end - 4 * back, end + 4, 4)]


def llvm(tool: str, text: str, *arguments: str) -> str:
    command = [f"llvm-{tool}-{LLVM}", FEATURES, *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def disassemble(words: list[int]) -> str:
    text = " ".join(hex(byte) for word in words for byte in word.to_bytes(4, "little"))
    return llvm("mc", text, "--disassemble", "-triple=aarch64")


def share_of_peak(loop: str, core: str, peak: int) -> float:
    multiplies = len(re.findall(r"\b(?:sdot|smmla)\b", loop) or re.findall(r"\bfmla\b", loop))
    report = llvm("mca", loop, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}")
    (cycles,) = re.findall(r"Total Cycles: +(\d+)", report)
    return multiplies * ITERATIONS / (peak * int(cycles))


def main(tier: str, ours: str, upstream: str, *cases: str) -> int:
    ratios = []
    for name, columns, mine, theirs in zip(cases[::2], cases[1::2], intervals(ours), intervals(upstream), strict=True):
        ratios.append(instructions(mine) / instructions(theirs))
        line = f"{tier} {name:>4} x {columns:<2} {instructions(mine):>10} / {instructions(theirs):>10} = {ratios[-1]:.2f}"
        for core, peak in CORES.get(tier, {}).items() if int(columns) > 1 else ():
            line += f"  {core} {share_of_peak(disassemble(inner_loop(mine)), core, peak):.0%}"
        print(line)
    mean = statistics.geometric_mean(ratios)
    print(f"{tier} executes {mean:.2f} of upstream's instructions")
    return int(mean > 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
