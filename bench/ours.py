"""Gridloom's command line, as the benchmarks call it."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from cases import difference

TIME_LIMIT_S = 300


@dataclass
class Gridloom:
    binary: str
    # Given to every subcommand, such as `--target gpu`.
    flags: list[str] = field(default_factory=list)

    def words(self, subcommand: str, case: Path, *more: str | Path) -> list[str]:
        words = [self.binary, subcommand, case / "model.onnx", "--input", case / "inputs.npz", *more, *self.flags]
        return [str(word) for word in words]

    def compile_flags(self) -> list[str]:
        """Unlike the other subcommands, `compile` is not for the adapter unless it is told so."""
        return self.flags if any(flag.startswith("--target") for flag in self.flags) else [*self.flags, "--target=auto"]

    def call(self, subcommand: str, case: Path, *more: str | Path) -> str:
        """Returns the standard output, or raises RuntimeError."""
        try:
            done = subprocess.run(
                self.words(subcommand, case, *more), capture_output=True, text=True, timeout=TIME_LIMIT_S
            )
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"over {TIME_LIMIT_S} s") from None
        if done.returncode:
            raise RuntimeError(f"exit status {done.returncode}: {' '.join(done.stderr.split())[:200]}")
        return done.stdout

    def bench(self, case: Path, *more: str) -> dict[str, Any]:
        return dict(json.loads(self.call("bench", case, "--json", *more)))

    def fault(self, case: Path) -> str | None:
        """What is wrong with the case's outputs, if anything."""
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch) / "out.npz"
            try:
                self.call("run", case, "--output", out)
            except RuntimeError as failure:
                return str(failure)
            with np.load(out) as got:
                for name, want in np.load(case / "expected.npz").items():
                    if problem := difference(got[name], want) if name in got else "is missing":
                        return f"{name} {problem}"
        return None


def parser_for(description: str | None) -> argparse.ArgumentParser:
    """A parser whose first argument is the binary."""
    parser = argparse.ArgumentParser(
        description=description,
        epilog="Flags after `--` go to gridloom, as in `-- --target gpu`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("binary", help="the path of `gridloom`, built with --release")
    return parser


def parse(parser: argparse.ArgumentParser) -> tuple[Gridloom, argparse.Namespace]:
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options = parser.parse_intermixed_args(words[:split])
    return Gridloom(options.binary, words[split + 1 :]), options
