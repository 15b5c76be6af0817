"""Models the many-column loops of a variant with llvm-mca, for CPUs that are not at hand.

A loop's share is the time that its multiplies of weights by activations alone would take, over the time of the whole
loop; rescaling counts against it. "ports" is how busy its busiest ports are, and "stack" counts its vector spills and
reloads. Loads are taken to hit the level 1 cache.

It needs objdump, and llvm-mca 18 or later; set LLVM_MCA if that has another name.
"""

import argparse
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

CPUS = {
    "haswell": "znver3",
    "alderlake": "alderlake",
    "skylakex": "skylake-avx512",
    "cascadelake": "cascadelake",
    # LLVM gives Ice Lake one 512-bit FMA port. The servers have two, as Cascade Lake does.
    "icelake": "cascadelake",
    "zen4": "znver4",
}
# From the narrowest operands to the widest.
MULTIPLIES = ["vpdpbusd", "vpmaddubsw", "vpmaddwd", "vdpbf16ps", "vfmadd"]
BROADCAST = re.compile(r"broadcast|\{1to")
DECODING = re.compile(r"vpand|vpternlog|vcvtph2ps|vpsignb|vpmov|vpxor|vmaxps|vpsll|vfmadd[12][13][23]ps.*rip")
ITERATIONS = 100


def loops(library: Path) -> Iterator[list[str]]:
    """The innermost loops inside the tier's entry points, without their branches."""
    command = ["objdump", "--disassemble", "--no-show-raw-insn", str(library)]
    for function in subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\n\n"):
        if "tier_entry" not in function.partition("\n")[0]:
            continue
        code = [(int(at, 16), text) for at, text in re.findall(r"^ *([0-9a-f]+):\t([^#\n]*)", function, re.MULTILINE)]
        jumps = [(int(jump[1], 16), at) for at, text in code if (jump := re.match(r"j\w+ +([0-9a-f]+)", text))]
        spans = [(start, end) for start, end in jumps if code[0][0] <= start <= end]
        for start, end in spans:
            if not any(start <= inner[0] and inner[1] < end for inner in spans):
                yield [text for at, text in code if start <= at <= end and not re.match("j|.*nop|xchg", text)]


def products(code: list[str]) -> list[str]:
    """The multiplies of weights by activations: those of the narrowest kind. Wider ones only rescale their sums."""
    kinds = ([match[0] for text in code if (match := re.match(r"(\{vex\} )?" + name, text))] for name in MULTIPLIES)
    return next(filter(None, kinds), [])


def cycles(code: list[str], cpu: str) -> tuple[float, float]:
    """The modelled cycles of one pass, and the fewest that its ports allow."""
    command = [os.environ.get("LLVM_MCA", "llvm-mca"), f"-mcpu={cpu}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input="\n".join(code), capture_output=True, text=True, check=True).stdout
    total, bound = (float(number) for number in re.findall(r"(?:Total Cycles|Block RThroughput): +([\d.]+)", report))
    return total / ITERATIONS, bound


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds the variants")
    parser.add_argument("tier", choices=CPUS)
    parser.add_argument("--least", type=int, default=12, help="leave out loops with fewer multiplies (12)")
    arguments = parser.parse_args()
    library, cpu = arguments.folder / f"libggml-cpu-{arguments.tier}.so", CPUS[arguments.tier]
    if not library.is_file():
        parser.error(f"{library} is missing")
    print(f"{arguments.tier} on {cpu}\n{'share':>6}{'ports':>7}{'cycles':>8}{'stack':>7}  multiplies")
    for code in sorted(loops(library), key=len, reverse=True):
        found = products(code)
        is_tile = any(map(BROADCAST.search, code)) and not any(map(DECODING.match, code))
        if len(found) < arguments.least or not is_tile:
            continue
        width = "zmm" if any("zmm" in text for text in code) else "ymm"
        alone = [f"{name.replace('vfmadd', 'vfmadd231ps')} %{width}0,%{width}1,%{width}2" for name in found]
        (taken, busiest), (_, least) = cycles(code, cpu), cycles(alone, cpu)
        stack = sum("mm" in text and "(%rsp)" in text for text in code)
        kinds = ", ".join(f"{count} {name.split()[-1]}" for name, count in Counter(found).most_common())
        print(f"{least / taken:6.0%}{busiest / taken:7.0%}{taken:8.1f}{stack:7}  {kinds} ({width})")


if __name__ == "__main__":
    main()
