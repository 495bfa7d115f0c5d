"""The noise from which a model's tolerance is derived."""

import model_toys as toys
import numpy as np
import pytest

from attncheck.conformance.model.messages import Request
from attncheck.conformance.model.observe import Gap
from attncheck.conformance.model.oracle import Oracle, rounded
from attncheck.conformance.model.samples import unpadded
from attncheck.conformance.model.subject import subject
from attncheck.conformance.model.survey import survey

HALF = np.dtype(np.float16)


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    path = toys.encoder(tmp_path_factory.mktemp("oracle") / "model.onnx", half=True)
    return Oracle(subject(path, True), survey(Request(path, True)).signature)


@pytest.mark.parametrize("draw", [0, 1, 2])
def test_rounding_has_half_precision_and_full_range(oracle, draw):
    node = oracle.model.sites[0].node
    values = np.random.default_rng(0).uniform(1, 2, (3, 10_000)).astype(np.float32).T
    result = rounded(node, values, HALF, draw)
    assert np.array_equal(result, result.astype(HALF))
    assert np.abs(result - values).max() <= 2.0 ** (-10 if draw else -11)
    assert abs((result - values).mean()) < 2.0**-16
    exact = np.array([0, 1000, 2.0**20, 2.0**-30, -np.inf, np.nan], np.float32)
    assert np.array_equal(rounded(node, exact, HALF, draw), exact, equal_nan=True)


def test_one_quiet_draw_does_not_decide_a_failure(oracle):
    sample, draws = unpadded(oracle.signature), []

    def noise(node, array, half, draw):
        draws.append(draw)
        loud = draw == 2 and node.outputs[0].is_graph_output()
        return array + 1 if loud else rounded(node, array, half, draw)

    def bound(*sizes):
        return oracle.bounds(sample, noise, [Gap("out", s, (), 0, sample) for s in sizes])["out"]

    first = bound()
    assert bound(first / 2) == bound(first * 1000) == first < 0.1
    assert set(draws) == {0}
    assert bound(1.0) > 1
    assert set(draws) == {0, 1, 2}
