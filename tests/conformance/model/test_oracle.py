"""The noise from which a model's tolerance is derived."""

import model_toys as toys
import numpy as np
import pytest

from attncheck.conformance.model.evaluate.gaps import ValueGap
from attncheck.conformance.model.evaluate.noise import rounded
from attncheck.conformance.model.evaluate.oracle import Oracle
from attncheck.conformance.model.evaluate.stepper import stepper_for
from attncheck.conformance.model.evaluate.tolerance import Tolerance
from attncheck.conformance.model.evaluate.values import profiles
from attncheck.conformance.model.request import Request
from attncheck.conformance.model.scenarios.samples import unpadded
from attncheck.conformance.model.survey.surveying import survey

HALF = np.dtype(np.float16)


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    path = toys.encoder(tmp_path_factory.mktemp("oracle") / "model.onnx", half=True)
    return Oracle(stepper_for(path), survey(Request(path)).signature)


@pytest.mark.parametrize("draw", [0, 1, 2])
def test_rounding_has_half_precision_and_full_range(oracle, draw):
    node = oracle.network.sites[0].node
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

    def explains(size):
        everywhere = profiles(np.full((3, 11, toys.WIDTH), size))
        return not tolerance.is_exceeded(
            [ValueGap("out", size, (0, 0, 0), 0, sample, 0.0, 1, everywhere)]
        )

    tolerance = Tolerance(oracle.sensitivity(sample, noise))
    assert explains(1e-3)
    assert not explains(100.0)
    assert set(draws) == {0}
    assert explains(1.0)
    assert set(draws) == {0, 1, 2}
