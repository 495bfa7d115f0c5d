"""Polygraphy in one process, with a session for each graph, against goldens held in memory."""

from bare_loop import session, work
from polygraphy.backend.onnxrt import OnnxrtRunner
from polygraphy.comparator import Comparator, IterationResult
from polygraphy.logger import G_LOGGER

G_LOGGER.module_severity = G_LOGGER.CRITICAL
for graph, optimise, feeds, goldens in work():
    results = Comparator.run([OnnxrtRunner(session(graph, optimise))], data_loader=feeds)
    results["golden"] = [IterationResult(golden) for golden in goldens]
    Comparator.compare_accuracy(results)
