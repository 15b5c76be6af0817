"""Reads the CSV of "test-backend-ops support", and prints filters for a sample that an emulator can run.

The sample has a small case of each operator with each set of types, and for MUL_MAT, one of each form.
"""

import csv
import math
import re
import sys

# Linux takes no longer argument than 128 KiB.
LINE = 120_000
# Quantising an expert's weight costs the emulator about as much as multiplying it by this many columns.
QUANTISING = 100


def size(params: str) -> int:
    """A guess at the work in a case."""
    if re.search(r"\bn_mats=.*\bn_used=.*\bm=.*\bn=.*\bk=", params):
        sizes = {name: int(number) for name, number in re.findall(r"(\w+)=(\d+)", params)}
        return sizes["m"] * sizes["k"] * (QUANTISING * sizes["n_mats"] + sizes["n"] * sizes["n_used"])
    return math.prod(max(1, int(number)) for number in re.findall(r"(?<=[=\[,])\d+\b(?!\.)", params))


def kind(operator: str, params: str) -> tuple[object, ...]:
    types = re.findall(r"\btype\w*=(\w+)", params)
    is_tile = operator == "MUL_MAT" and not re.search(r"\bn=[1-8],", params)
    return operator, is_tile, *types


def main() -> None:
    rows = csv.DictReader(line for line in sys.stdin if line.startswith('"'))
    cases = [(row["op_name"], row["op_params"]) for row in rows if row["supported"] == "1"]
    if not cases:
        sys.exit("test-backend-ops listed no case")
    smallest = {kind(*case): case for case in sorted(cases, key=lambda case: size(case[1]), reverse=True)}
    lines = [""]
    for operator, params in smallest.values():
        if len(lines[-1]) > LINE:
            lines.append("")
        lines[-1] += f",{operator}({params})"
    print("\n".join(line[1:] for line in lines))
    print(f"{len(smallest)} of {len(cases)} cases, {len({case[0] for case in cases})} operators", file=sys.stderr)


if __name__ == "__main__":
    main()
