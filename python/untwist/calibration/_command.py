"""untwist calibrate"""

import argparse
import sys

from tqdm import tqdm

from untwist import _core, calibration


def main(words: list[str], summary: str) -> int:
    parser = _parser(summary)
    options, others = parser.parse_known_args(words)
    if others and options.target != "vela":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        if options.target == "vela":
            target = calibration.vela(options.accelerator_config, *others)
        elif options.target == "litert":
            target = calibration.litert(options.dtype)
        else:
            target = calibration.command(options.run, options.unit, options.dtype)
        with tqdm(unit=" models", disable=None, leave=False) as bar:

            def show(done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.n)

            errors = calibration.calibrate(
                target,
                options.output,
                effort=options.effort,
                journal=options.journal,
                progress=show,
            )
    except (_core.Error, OSError, ImportError, UnicodeError) as error:
        print(f"untwist: {error}", file=sys.stderr)
        return 2 if isinstance(error, _core.UsageError | ImportError) else 3
    except KeyboardInterrupt:
        print("untwist: stopped; the same command goes on from here", file=sys.stderr)
        return 130
    print(f"{'not fitted':20}{'models':>8}{'median error':>14}{'9 in 10 within':>16}")
    for name, each in errors.items():
        print(f"{name:20}{each.models:8}{each.median:14.0%}{each.ninth_decile:16.0%}")
    return 0


def _parser(summary: str) -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="the backend file to write, or whose calibrated costs to replace",
    )
    shared.add_argument(
        "--effort", type=float, default=1, help="scales the number of models (default: 1)"
    )
    shared.add_argument(
        "--journal", metavar="FILE", help="keep the measurements here, for later runs"
    )
    typed = argparse.ArgumentParser(add_help=False, parents=[shared])
    typed.add_argument("--dtype", choices=["float32", "int8"], default="float32")

    parser = argparse.ArgumentParser("untwist calibrate", description=summary)
    targets = parser.add_subparsers(dest="target", required=True)
    vela = targets.add_parser(
        "vela",
        parents=[shared],
        allow_abbrev=False,
        help="Vela's estimates for an Ethos-U",
        epilog="Any other option is Vela's, such as --config, --system-config and --memory-mode.",
    )
    vela.add_argument("--accelerator-config", required=True, help="such as ethos-u55-128")
    targets.add_parser("litert", parents=[typed], help="LiteRT with XNNPACK, on this machine")
    own = targets.add_parser("command", parents=[typed], help="a program of your own")
    own.add_argument("--run", required=True, help="it prints what one run of {model} costs")
    own.add_argument("--unit", required=True, help="such as cycles")
    return parser
