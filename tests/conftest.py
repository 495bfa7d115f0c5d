import os

import pytest

# Before anything imports these libraries. One thread each, as xdist already fills the cores.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def one_core_under_xdist(request):
    """Every core is busy, so a test's second worker would only import its libraries again.

    The tests of the whole gate keep all the cores, and so cover several workers.
    """
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    if (
        not worker
        or not hasattr(os, "sched_setaffinity")
        or request.node.get_closest_marker("xdist_group")
    ):
        yield
        return
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw")) % len(cores)]])
    yield
    os.sched_setaffinity(0, cores)
