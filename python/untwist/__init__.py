"""Takes the transposes out of neural-network graphs.

`untwist.engine`, `untwist.torch`, `untwist.executorch` and `untwist.calibration` are imported by
name. All but the first need more packages.
"""

from untwist._builder import GraphBuilder
from untwist._core import Error, InputError, InternalError, OutputError, UsageError, __version__
from untwist._costs import Node
from untwist._optimize import Result, backends, estimate, optimize
from untwist._report import Report
from untwist._verify import Verification, verify

__all__ = [
    "Error",
    "GraphBuilder",
    "InputError",
    "InternalError",
    "Node",
    "OutputError",
    "Report",
    "Result",
    "UsageError",
    "Verification",
    "__version__",
    "backends",
    "estimate",
    "optimize",
    "verify",
]
