"""Lowers models for Cortex-M and Cadence with ExecuTorch's permute passes and with untwist.

It prints JSON lines. bench/suites/executorch_chips.py starts it in the environment of
scripts/torch-env.
"""

import dataclasses
import fnmatch
import json
import multiprocessing
import sys

import chips
import models
from streams import results_stream

_BOTH = "ds_cnn resnet8 mobilenet_v1 silero_vad resnet18"
#: Ten for each chip. Cortex-M's own pipeline refuses several of Cadence's.
_MODELS = {
    "cortex-m": f"{_BOTH} mobilenet_v2 mobilenet_v3_small mnasnet regnet_x shufflenet_v2",
    "cadence": f"{_BOTH} squeezenet convnext_atto bert whisper conformer",
}
WORKLOADS = [f"{name}.{target}" for target, names in _MODELS.items() for name in names.split()]


def compare(workload: str) -> str:
    print(f"executorch: {workload}", file=sys.stderr)
    name, target = workload.split(".")
    model, inputs = models.build(models.SMALL[name])
    record: dict[str, object]
    try:
        program = chips.export(model, inputs, target)
        stock = chips.measure(program, inputs, target, ours=False)
    except Exception as error:  # ExecuTorch raises many unrelated types.
        record = {"skipped": str(error).strip().partition("\n")[0]}
    else:
        ours = chips.measure(program, inputs, target, ours=True)
        record = {"stock": dataclasses.asdict(stock), "ours": dataclasses.asdict(ours)}
    return json.dumps({"model": name, "target": target} | record)


def main() -> None:
    results = results_stream()
    wanted = (each for glob in sys.argv[1:] or ["*"] for each in fnmatch.filter(WORKLOADS, glob))
    # A process for each: ExecuTorch's verifier gets far slower after several Cadence programs.
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for line in pool.imap(compare, dict.fromkeys(wanted)):
            print(line, file=results, flush=True)


if __name__ == "__main__":
    main()
