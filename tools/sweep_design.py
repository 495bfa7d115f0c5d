"""Write spec/sweep/design.txt: a seeded covering design over the factors of levels.py.

Its first part has every affordable pair of levels. With the second it has every affordable triple,
and every quadruple of the classes below. The gradients have every pair. Running this again changes
the ids of checks, so add to the file by hand unless the levels change.
"""

from itertools import combinations, product

import numpy as np

from attncheck.spec.shapes import Shape
from attncheck.spec.sweep import DESIGN, levels
from attncheck.spec.sweep.points import DESIGNED_HIDINGS, Point

SQUARE = "as many as the keys"
LEVELS = (
    levels.HEAD_SIZES,
    (*levels.QUERIES, SQUARE),
    levels.KEYS,
    levels.HEADS,
    levels.BATCHES,
    DESIGNED_HIDINGS,
    (False, True),
)
CLASSES = (
    (0, 1, 2, 1, 1, 1, 3, 1, 4, 4),  # 32; no power of two; 64; 128; larger
    (0, 1, 1, 2, 2, 2),  # one query; a few; many
    (0, 0, 0, 1, 1, 2, 2, 2),  # under 128 keys; under 1,024; more
    (0, 1, 1, 1, 2, 2, 3),  # no groups; small ones; 8 or 16; multi-query
    (0, 1),
    (0, 1, 2, 2, 3, 3, 4),  # no mask; causal; a cache; a bool mask; an additive one
    (0, 1),
)
PAST_16_BITS = (
    "sweep.d32-q1-k65601-h6x1-b1-open",
    "sweep.d32-q3-k65601-h3x1-b1-static-scaled",
    "sweep.d64-q2-k65601-h1x1-b1-open",
)
CANDIDATES = 4000


def point_at(indexes, has_gradients):
    head, queries, keys, heads, batch, hiding, scaled = map(tuple.__getitem__, LEVELS, indexes)
    shape = Shape(*head, keys if queries == SQUARE else queries, keys, *heads, batch)
    return Point(shape, hiding, scaled, has_gradients)


def affordable(has_gradients):
    """Each point that can be run, with the indexes of its levels."""
    every = product(*(range(len(each)) for each in LEVELS))
    points = {indexes: point_at(indexes, has_gradients) for indexes in every}
    kept = {at: p for at, p in points.items() if p.is_possible and levels.is_affordable(p)}
    return list(kept.values()), np.array(list(kept))


def tuples(indexes, strength, by_class=False):
    """For each point, a number for each combination of levels that it has."""
    if by_class:
        indexes = np.stack([np.take(CLASSES[f], indexes[:, f]) for f in range(len(LEVELS))], 1)
    groups = enumerate(combinations(range(len(LEVELS)), strength))
    weights = 10 ** np.arange(strength)
    return np.stack([number * 10**4 + indexes[:, group] @ weights for number, group in groups], 1)


def cover(wanted, costs, chosen, random):
    """Add the point that covers most, the cheaper between near equals, until all is covered."""
    missing = np.zeros(wanted.max() + 1, bool)
    missing[wanted] = True
    missing[wanted[chosen]] = False
    added, useful = [], np.arange(len(wanted))
    while missing.any():
        tried = random.permutation(useful)[:CANDIDATES]
        gains = missing[wanted[tried]].sum(1)
        useful = np.setdiff1d(useful, tried[gains == 0])
        if gains.any():
            added.append(int(tried[(gains / costs[tried]).argmax()]))
            missing[wanted[added[-1]]] = False
    return added


def cost(point):
    shape = point.shape
    by_key = shape.batch * shape.keys * shape.head_size
    return (1 + by_key * (shape.kv_heads + shape.heads * shape.queries / 100) / 2**19) ** 0.3


def main():
    random, parts = np.random.default_rng(0), [[], []]
    for has_gradients in (False, True):
        points, indexes = affordable(has_gradients)
        costs = np.array([cost(point) for point in points])
        pairs = cover(tuples(indexes, 2), costs, [], random)
        parts[0] += [points[index].name for index in pairs]
        if not has_gradients:
            wanted = np.hstack([tuples(indexes, 3), tuples(indexes, 4, by_class=True) + 10**6])
            parts[1] += [points[index].name for index in cover(wanted, costs, pairs, random)]
    parts[0] += PAST_16_BITS
    parts[1] = set(parts[1]) - set(parts[0])
    DESIGN.write_text("\n\n".join("\n".join(sorted(set(part))) for part in parts) + "\n")


if __name__ == "__main__":
    main()
