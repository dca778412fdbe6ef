"""The `untwist` command. `verify` and `calibrate` run other tools, so they are here."""

import argparse
import importlib.resources
import os
import subprocess
import sys

import untwist

_SUMMARY = "Check in ONNX Runtime or LiteRT that two models compute the same"
_CALIBRATE = "Measure what ops cost on a target, and write a backend file"


def main() -> int:
    words = sys.argv[1:]
    if words[:1] == ["verify"]:
        return _verify(words[1:])
    if words[:1] == ["calibrate"]:
        return _calibrate(words[1:])
    program = str(importlib.resources.files("untwist") / "untwist-native")
    if words in (["-h"], ["--help"]):
        text = subprocess.run([program, *words], capture_output=True, text=True, check=True).stdout
        ours = f"  {'verify':28}{_SUMMARY}\n  {'calibrate':28}{_CALIBRATE}\n"
        print(text.replace("Subcommands:\n", f"Subcommands:\n{ours}"), end="")
        return 0
    os.execv(program, ["untwist", *words])


def _calibrate(words: list[str]) -> int:
    try:
        from untwist.calibration._command import main as calibrate
    except ModuleNotFoundError as error:
        print(f"untwist: {error}; install untwist[calibrate]", file=sys.stderr)
        return 2
    return calibrate(words, _CALIBRATE)


def _verify(words: list[str]) -> int:
    parser = argparse.ArgumentParser("untwist verify", description=_SUMMARY)
    parser.add_argument("original", help="an ONNX or TFLite model")
    parser.add_argument("optimized", help="the model to compare with it")
    parser.add_argument(
        "--size",
        type=_named_size,
        action="append",
        default=[],
        metavar="NAME=N",
        help="the value of a symbolic size",
    )
    parser.add_argument(
        "--tolerance", type=float, default=1e-4, help="relative to an output's largest element"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the random inputs")
    options = parser.parse_args(words)
    try:
        result = untwist.verify(
            options.original,
            options.optimized,
            sizes=dict(options.size),
            tolerance=options.tolerance,
            seed=options.seed,
        )
    except untwist.Error as error:
        print(f"untwist: {error}", file=sys.stderr)
        return 2 if isinstance(error, untwist.UsageError) else 3
    print(result)
    return 0 if result else 1


def _named_size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"expected NAME=N, not '{text}'")
    return name, int(size)


if __name__ == "__main__":
    sys.exit(main())
