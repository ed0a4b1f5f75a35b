#!/usr/bin/env python3
"""Compares Gridloom's parser, printer and folder with upstream MLIR's, as `iree-opt` has them.

Usage: scripts/compare-with-iree.py GRIDLOOM [--count N] [--seed N]
Needs `iree-opt` on the PATH (PyPI: iree-base-compiler).
"""

import argparse
import math
import random
import re
import struct
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from pathlib import Path

ROOT = Path(__file__).parent.parent
INTEGERS = {"i1": 1, "i2": 2, "i4": 4, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "index": 64}
# The width of each float, and that of its mantissa.
FLOATS = {"f16": (16, 10), "bf16": (16, 7), "f32": (32, 23), "f64": (64, 52)}
NARROW = {
    "f4E2M1FN": (4, 1),
    "f8E4M3FN": (8, 3),
    "f8E4M3FNUZ": (8, 3),
    "f8E5M2": (8, 2),
    "f8E5M2FNUZ": (8, 2),
}
WIDTHS = INTEGERS | {name: width for name, (width, _) in (FLOATS | NARROW).items()}
PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}


def run(command: list[str], text: str) -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ValueError(f"{' '.join(command)} failed:\n{done.stderr[:2000]}")
    return done.stdout


def compare_text(gridloom: list[str]) -> int:
    """Sends each valid test case that has only upstream ops there and back. Returns the number of failures."""
    files = sorted((ROOT / "tests/ir/cases").glob("*.mlir"))
    cases = [case for path in files for case in path.read_text(encoding="utf-8").split("// -----")]
    cases = [case for case in cases if not re.search(r"// error|[ #](gl|seq)\.\w", case)]
    failures = 0
    for case in cases:
        try:
            ours = run(gridloom, case)
            for flags in ([], ["--mlir-print-op-generic"], ["--mlir-print-debuginfo"]):
                expected = ours if "--mlir-print-debuginfo" in flags else re.sub(r" loc\(.*", "", ours)
                if run(gridloom, run(["iree-opt", "-", *flags], ours)) != expected:
                    raise ValueError(f"it comes back changed from iree-opt {' '.join(flags)}")
            run(gridloom, run(["iree-opt", "-", "--canonicalize"], ours))
            run(["iree-opt", "-"], run([*gridloom, "--passes", "canonicalize"], case))
        except ValueError as error:
            failures += 1
            print(f"{case}\n{error}\n")
    print(f"text: {len(cases) - failures} of {len(cases)} programs go both ways")
    return failures


def edge_value(rng: random.Random, ty: str) -> str:
    width = WIDTHS[ty]
    top = 1 << (width - 1)
    if ty in INTEGERS:
        bits = rng.choice([0, 1, 2, 3, -1, -2, top, top + 1, top - 1, width - 1, width, rng.getrandbits(width)])
        return str((bits + top) % (2 * top) - top) if width > 1 else ("false", "true")[bits % 2]
    mantissa = (FLOATS | NARROW)[ty][1]
    step = 1 << mantissa
    infinity, one = top - step, top // 2 - step
    near_one = one + rng.randrange(-4 * step, 8 * step)
    edges = [0, 1, step - 1, step, one, one - step, one + 1, one + step + step // 4, infinity - 1, infinity, top - 1]
    bits = rng.choice([*edges, near_one, near_one, near_one, rng.getrandbits(width)]) % top
    return hex(bits + rng.choice([0, top]))


def cast_types(rng: random.Random, op: str) -> tuple[str, str]:
    integers, floats = [ty for ty in INTEGERS if ty != "index"], [*FLOATS, *NARROW]
    if op.startswith("index_cast"):
        integer = rng.choice(integers)
        return rng.choice([("index", integer), (integer, "index")])
    sources = floats if op in ("extf", "truncf", "fptosi", "fptoui") else integers
    targets = floats if op in ("extf", "truncf", "sitofp", "uitofp", "bitcast") else integers
    growth = {"ext": [1], "tru": [-1], "bit": [0]}.get(op[:3], [-1, 0, 1])
    pairs = [(a, b) for a in sources for b in targets if (WIDTHS[a] < WIDTHS[b]) - (WIDTHS[a] > WIDTHS[b]) in growth]
    return rng.choice(pairs)


def expression(rng: random.Random, number: int, op: str, arity: int, kind: str) -> str:
    """A function that returns one op of constants: scalars, splats or dense tensors."""
    length = rng.choice([0, 0, 1, 2])
    source = result = rng.choice([*FLOATS, *FLOATS, *NARROW] if kind == "float" else list(INTEGERS))
    is_cast = not kind and arity == 1
    if is_cast:
        source, result = cast_types(rng, op.removeprefix("arith."))
    elif op in PREDICATES or op.startswith("math.is"):
        result = "i1"
    elements = ["i1", source, source] if op == "arith.select" else [source] * arity

    def shaped(ty: str) -> str:
        return f"tensor<2x{ty}>" if length else ty

    def constant(ty: str) -> str:
        first, second = edge_value(rng, ty), edge_value(rng, ty)
        scalar = first if ty == "i1" else f"{first} : {ty}"
        return [scalar, f"dense<{first}> : {shaped(ty)}", f"dense<[{first}, {second}]> : {shaped(ty)}"][length]

    lines = [f"%{position} = arith.constant {constant(ty)}" for position, ty in enumerate(elements)]
    predicate = f"{rng.choice(PREDICATES[op].split())}, " if op in PREDICATES else ""
    types = f"{shaped('i1')}, " * (op == "arith.select") + shaped(source) + f" to {shaped(result)}" * is_cast
    lines.append(f"%r = {op} {predicate}{', '.join(f'%{position}' for position in range(arity))} : {types}")
    return f"func.func @f{number}() -> {shaped(result)} {{ {' '.join(lines)} return %r : {shaped(result)} }}\n"


def folded(text: str) -> dict[int, tuple[str, list[str]]]:
    """The element type and the literals of each function that is only a constant, in Gridloom's text."""
    pattern = (
        r"@f(\d+)\(\) -> (?:tensor<2x)?(\w+)>? {\n[^\n]*arith.constant (?:dense<\[?)?([^:>\]\n]+).*\n  func.return"
    )
    return {int(number): (ty, values.strip().split(", ")) for number, ty, values in re.findall(pattern, text)}


def agree(ty: str, ours: str, theirs: str, ulps: int) -> bool:
    if ours == theirs or ty in INTEGERS:
        return ours == theirs
    width, mantissa = (FLOATS | NARROW)[ty]
    if "0x" in ours + theirs:
        infinity = (1 << (width - 1)) - (1 << mantissa)
        return all("0x" in text and int(text, 16) % (1 << (width - 1)) > infinity for text in (ours, theirs))
    a, b = (
        float(text) if ty == "f64" else struct.unpack("f", struct.pack("f", float(text)))[0] for text in (ours, theirs)
    )
    least_exponent = 2 - (1 << (width - mantissa - 2))
    ulp = math.ldexp(1, max(math.frexp(max(abs(a), abs(b)))[1] - 1, least_exponent) - mantissa)
    return a != b and abs(a - b) <= ulps * ulp


def is_nearest_cube_root(function: str, roots: list[str]) -> bool:
    """Upstream takes `cbrt` from the C library, which can be several ulp off, so exact arithmetic decides."""
    operands = [struct.unpack("d", struct.pack("Q", int(bits, 16)))[0] for bits in re.findall(r"0x\w+", function)]

    def error(root: float, operand: float) -> Fraction:
        return abs(Fraction(root) ** 3 - Fraction(operand))

    return all(
        error(root, operand) <= error(math.nextafter(root, side), operand)
        for root, operand in zip(map(float, roots), operands, strict=False)
        for side in (-math.inf, math.inf)
    )


def compare_folds(gridloom: list[str], count: int, rng: random.Random) -> int:
    """Folds random expressions with both. Returns the number whose values differ."""
    reference = (ROOT / "docs/ir-reference.md").read_text(encoding="utf-8")
    ops = rng.choices(re.findall(r"\| `((?:arith|math)\.\w+)` \| (\d) ?(\w*) \|", reference), k=count)
    functions = [expression(rng, number, op, int(arity), kind) for number, (op, arity, kind) in enumerate(ops)]
    ours = folded(run([*gridloom, "--passes", "canonicalize"], "".join(functions)))
    upstream = run(["iree-opt", "-", "--canonicalize"], run(gridloom, "".join(functions)))
    # What upstream makes of an undefined result is no op of ours.
    kept = [text for text in re.findall(r"func.func .*?\n  }\n", upstream, re.DOTALL) if "ub.poison" not in text]
    theirs = folded(run(gridloom, "".join(kept)))
    both = sorted(ours.keys() & theirs.keys())
    failures = inexact_roots = 0
    for number in both:
        (ty, our_values), (_, their_values) = ours[number], theirs[number]
        pairs = zip((our_values * 2)[:2], (their_values * 2)[:2], strict=True)
        op = ops[number][0]
        if all(agree(ty, a, b, int(op.startswith("math."))) for a, b in pairs):
            continue
        is_finite = "0x" not in "".join(our_values)
        if (op, ty) == ("math.cbrt", "f64") and is_finite and is_nearest_cube_root(functions[number], our_values):
            inexact_roots += 1
        else:
            failures += 1
            print(f"{functions[number]}  ours {our_values}, theirs {their_values}")
    only_theirs = Counter(ops[number][0] for number in theirs.keys() - ours.keys())
    print(f"folds: of {count} expressions both fold {len(both)}, and {failures} of those differ")
    print(f"in {inexact_roots} more, the f64 cube root of upstream is over 1 ulp off, and ours is the nearest")
    print(f"only Gridloom folds {len(ours) - len(both)}; only upstream folds {dict(only_theirs)}")
    return failures if both else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gridloom")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    gridloom = [args.gridloom, "opt", "-"]
    return int(compare_text(gridloom) + compare_folds(gridloom, args.count, random.Random(args.seed)) > 0)


if __name__ == "__main__":
    sys.exit(main())
