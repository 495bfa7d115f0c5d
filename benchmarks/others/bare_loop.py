"""The floor: load and run the same graphs, on the same inputs, and look at nothing."""

import pickle
import sys
from pathlib import Path

import onnxruntime as ort


def session(graph, optimise):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(graph, options, ["CPUExecutionProvider"])


def work():
    return pickle.loads(Path(sys.argv[1]).read_bytes())


if __name__ == "__main__":
    for graph, optimise, feeds, _ in work():
        opened = session(graph, optimise)
        for feed in feeds:
            opened.run(None, feed)
