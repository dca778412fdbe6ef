"""What each script here does first."""

import gc
import logging
import os
from typing import TextIO

import torch


def results_stream() -> TextIO:
    """Standard output, for results alone. What else is printed, as by Vela, goes to errors."""
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    # Lowering makes millions of objects, and collecting them less often saves much of its time.
    gc.set_threshold(100_000)
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return results
