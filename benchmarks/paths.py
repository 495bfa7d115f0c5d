"""How many faults `attncheck kernel` finds when each is confined to one path of a kernel.

python benchmarks/paths.py [DTYPE]

A path is one to three conditions on the shapes, drawn at random. A mistake is found on a path if a
check whose shape lies on that path fails, so each mistake is run only once on every check.
"""

import random
import sys
from collections import Counter
from itertools import product
from pathlib import Path

from measure import table

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

import faulty
from honest import wide

from attncheck.conformance.judging.compare import compare
from attncheck.conformance.kernels.loading import kernel_targets
from attncheck.conformance.plan.checks import checks_for
from attncheck.conformance.plan.inputs import feed_for, golden_for
from attncheck.conformance.plan.selection import Selection
from attncheck.exporters.registry import build
from attncheck.runners.sdpa import KernelRunner
from attncheck.spec.shapes import Shape

DRAWS = 1000


def group(shape):
    return shape.heads // shape.kv_heads


def ignores_scale(q, k, v, scale=None, **options):
    return wide(q, k, v, **options)


def drops_last_key(q, k, v, attn_mask=None, **options):
    kept = slice(max(k.shape[2] - 1, 1))
    mask = None if attn_mask is None else attn_mask[..., kept]
    return wide(q, k[:, :, kept], v[:, :, kept], attn_mask=mask, **options)


def mask_of_first_item(q, k, v, attn_mask=None, **options):
    is_by_item = attn_mask is not None and attn_mask.ndim == 4
    return wide(q, k, v, attn_mask=attn_mask[:1] if is_by_item else attn_mask, **options)


def anywhere(shape):
    return True


# Each with the shapes at which it is a mistake at all.
MISTAKES = {
    ignores_scale: anywhere,
    drops_last_key: anywhere,
    mask_of_first_item: lambda s: s.batch > 1,
    faulty.tutorial: anywhere,
    faulty.minus_a_billion: anywhere,
    faulty.as_flash_attention_2: lambda s: s.queries != s.keys,
    faulty.peeks: anywhere,
    faulty.repeats_whole: lambda s: group(s) > 1 and s.kv_heads > 1,
    faulty.two_percent: anywhere,
    faulty.only_bool: anywhere,
    faulty.forgets_to_rescale: anywhere,
    faulty.maximum_from_zero: anywhere,
    faulty.unguarded_tiles: anywhere,
    faulty.pads_keys_with_zeros: lambda s: s.keys % 16,
    faulty.clamps: anywhere,
}
CONDITIONS = (
    (
        *(lambda s, d=d: s.head_size == d for d in (32, 64, 80, 96, 128, 256)),
        lambda s: s.head_size in (64, 128),
        lambda s: s.head_size > 128,
        lambda s: s.head_size >= 32 and s.head_size % 32,
    ),
    (
        *(lambda s, n=n: s.queries <= n for n in (1, 4, 16)),
        *(lambda s, n=n: s.queries > n for n in (16, 64, 128)),
        lambda s: 1 < s.queries <= 8,
    ),
    (
        *(lambda s, n=n: s.keys > n for n in (64, 128, 512, 1024, 2048, 4096)),
        lambda s: s.keys > 64 and s.keys % 64,
        lambda s: s.keys % 128 == 0,
    ),
    (
        *(lambda s, n=n: group(s) == n for n in (1, 2, 4, 8)),
        *(lambda s, n=n: group(s) > n for n in (1, 4)),
        lambda s: s.kv_heads == 1 < s.heads,
    ),
    (lambda s: s.batch == 1, lambda s: s.batch > 1),
)
SOME_SHAPES = [
    Shape(d, d, queries, keys, *heads, batch)
    for d, queries, keys, heads, batch in product(
        (32, 64, 80, 96, 128, 256),
        (1, 4, 200),
        (5001, 5120),
        ((8, 8), (8, 4), (8, 2), (16, 2), (8, 1)),
        (1, 2),
    )
]


def failing_shapes(dtype):
    (target,) = kernel_targets([wide], "cpu")
    runners = {mistake: KernelRunner(mistake, "cpu", {}) for mistake in MISTAKES}
    found = {mistake: set() for mistake in MISTAKES}
    for check in checks_for(Selection(dtypes=(dtype,), grad=False), target):
        golden, form = golden_for(check), check.signature.form
        feed, call = feed_for(golden.problem, form), build(check.signature)
        for mistake, runner in runners.items():
            if compare(golden, form.outputs, runner.load(call, dtype).run(feed))[1]:
                found[mistake].add(Shape.of(golden.problem.sizes))
    return found


def main(dtype="float16"):
    failing, chance, rows, missed = failing_shapes(dtype), random.Random(0), [], Counter()
    for count in (1, 2, 3):
        verdicts = []
        while len(verdicts) < DRAWS:
            mistake = chance.choice(list(MISTAKES))
            path = [MISTAKES[mistake], *map(chance.choice, chance.sample(CONDITIONS, count))]
            if any(all(holds(shape) for holds in path) for shape in SOME_SHAPES):
                verdicts.append(any(all(holds(s) for holds in path) for s in failing[mistake]))
                missed[mistake.__name__] += not verdicts[-1]
        rows.append((count, f"{sum(verdicts) / DRAWS:.1%}"))
    table(("Conditions on the shapes", "Found"), rows)
    print(f"Missed: {dict(+missed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
