"""The gate's graphs are those that a user's own call gives."""

import pickle
import subprocess
import sys

from attncheck.conformance.plan.checks import find
from attncheck.exporters import registry

UNTOUCHED = """
import contextlib, pickle, sys
from attncheck.exporters import registry, shortcuts
shortcuts.install = lambda: None
signatures = pickle.load(sys.stdin.buffer)
with contextlib.redirect_stdout(sys.stderr):
    graphs = [registry.build(signature) for signature in signatures]
pickle.dump(graphs, sys.stdout.buffer)
"""


def test_a_shared_trace_changes_no_byte():
    routes = ("dynamo", "manual", "dynamo-attention", "safe")
    signatures = [find(f"padding.left-bool/{route}/ort-cpu/float16").signature for route in routes]
    assert len({signature.without_route for signature in signatures}) == 1
    command = [sys.executable, "-c", UNTOUCHED]
    done = subprocess.run(command, input=pickle.dumps(signatures), capture_output=True, check=True)
    graphs = [registry.build(signature) for signature in signatures]
    assert graphs == pickle.loads(done.stdout)
    assert len(set(graphs)) == len(routes)
