"""ONNX's operator tests give their expected outputs when wrapped in transposes and optimised."""

import json
import random
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from operator_cases import agree, inputs_of, operator_cases, outputs_of
from runners import RUNNERS


@dataclass(frozen=True)
class Wrapping:
    backend: str
    # Otherwise only the first input is live, and the rest are constants.
    all_live: bool
    symbolic: bool
    # Whether to take the cases in which an op is expanded into many.
    expanded: bool = False


WRAPPINGS = {
    "live": Wrapping("onnx", all_live=True, symbolic=False, expanded=True),
    "symbolic": Wrapping("onnx-fewest", all_live=True, symbolic=True),
    "weights": Wrapping("nhwc", all_live=False, symbolic=False),
}


def order(rank, seed):
    """A permutation that is not the identity. The tensors of one rank in a case share it."""
    shuffler, perm = random.Random(seed), list(range(rank))
    while perm == sorted(perm):
        shuffler.shuffle(perm)
    return perm


def declared(name, data, symbolic):
    sizes = [f"n{size}" if symbolic and size > 1 else size for size in data.shape]
    return helper.make_tensor_value_info(name, numpy_helper.from_array(data).data_type, sizes)


def wrap(case, how, seed):
    """The case with its inputs and outputs stored in another order, its feed and its results."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)
    if not any(opset.domain == "" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", 18))
    graph, old = model.graph, case.model.graph
    del graph.input[:], graph.output[:], graph.node[:]
    feed, results = {}, []
    for k, (value, data) in enumerate(zip(old.input, inputs_of(case), strict=True)):
        name = value.name
        if k > 0 and (data.ndim < 2 or not how.all_live):
            graph.initializer.append(numpy_helper.from_array(data, name))
            continue
        if data.ndim > 1:
            perm, name = order(data.ndim, seed), f"{name} stored"
            back = np.argsort(perm).tolist()
            graph.node.append(helper.make_node("Transpose", [name], [value.name], perm=back))
            data = np.ascontiguousarray(data.transpose(perm))
        graph.input.append(declared(name, data, how.symbolic))
        feed[name] = data
    graph.node.extend(old.node)
    for value, data in zip(old.output, outputs_of(case), strict=True):
        name = value.name
        if data.ndim > 1:
            perm, name = order(data.ndim, seed), f"{name} stored"
            graph.node.append(helper.make_node("Transpose", [value.name], [name], perm=perm))
            data = data.transpose(perm)
        graph.output.append(declared(name, data, symbolic=False))
        results.append(data)
    return model, feed, results


def fault(runner, path, case, feed, results):
    try:
        found = [np.asarray(item) for item in runner(path, feed)]
    except Exception as error:  # The runners raise many unrelated types.
        return repr(error)
    pairs = zip(found, results, strict=True)
    return None if all(agree(case, *pair) for pair in pairs) else "other values"


@dataclass(frozen=True)
class Outcome:
    case: object
    report: dict
    # False if neither runner gives the expected outputs even before the model is optimised.
    is_checked: bool
    fault: str | None


def attempt(untwist, folder, case, how, seed):
    before, after, report = folder / "in.onnx", folder / "out.onnx", folder / "report.json"
    model, feed, results = wrap(case, how, seed)
    onnx.save(model, before)
    untwist("optimize", before, "-o", after, "--backend", how.backend, "--report", report)
    counts = json.loads(report.read_text())
    for runner in RUNNERS:
        found = fault(runner, after, case, feed, results)
        if not found or not fault(runner, before, case, feed, results):
            return Outcome(case, counts, True, found)
    return Outcome(case, counts, False, None)


@pytest.fixture(scope="module", params=WRAPPINGS)
def outcomes(request, untwist, tmp_path_factory):
    folder, how = tmp_path_factory.mktemp(request.param), WRAPPINGS[request.param]
    return [
        attempt(untwist, folder, case, how, seed=case.name + request.param)
        for case in operator_cases()
        if (how.expanded or "_expanded" not in case.name)
        and "bernoulli" not in case.name  # Those expect one draw, which no runner repeats.
    ]


def test_none_is_wrong(outcomes):
    assert not {each.case.name: each.fault for each in outcomes if each.fault}


def test_nearly_all_are_checked(outcomes):
    unchecked = [each.case.name for each in outcomes if not each.is_checked]
    assert len(unchecked) < 0.02 * len(outcomes), unchecked


def test_most_lose_transposes_and_none_gains(outcomes):
    counts = [[each.report[k]["transposes"] for k in ("before", "after")] for each in outcomes]
    assert all(after <= before for before, after in counts)
    assert sum(after < before for before, after in counts) > 0.5 * len(counts)
