"""Which keys a query may see (SPEC.md, sections 3, 4 and 7), and the same said as one mask."""

from dataclasses import replace

import numpy as np

from .dtypes import Array
from .problem import Form, Problem


def query_positions(problem: Problem, rows: Array) -> Array:
    """4.2: where these queries stand among the keys, shaped (batch or 1, 1, rows, 1)."""
    offset = np.array(problem.sizes.past)
    if problem.form.cache == "static":
        queries = problem.tensors["query_lengths"] if problem.form.ragged else problem.sizes.queries
        offset = problem.tensors["valid_lengths"] - queries
    if problem.form.ends_aligned:
        offset = np.array(problem.sizes.total - problem.sizes.queries)
    return np.asarray(offset.reshape(-1, 1, 1, 1) + rows[:, None])


def in_reach(problem: Problem, positions: Array) -> Array:
    """4.1, 4.3 and 7.2: the keys that are visible as far as position decides."""
    form, key = problem.form, np.arange(problem.sizes.total)
    left, right = form.window or (None, None)
    reach = np.ones((1, 1, 1, key.size), bool)
    if form.causal:
        reach = reach & (key <= positions)
    if left is not None:
        reach = reach & (key >= positions - left)
    if right is not None:
        reach = reach & (key <= positions + right)
    if form.cache == "static":
        reach = reach & (key < problem.tensors["valid_lengths"].reshape(-1, 1, 1, 1))
    return reach


def additive_mask(problem: Problem, rows: Array) -> Array:
    """3.1 to 3.5: the mask at these rows, with four axes, as what is added to the scores."""
    mask = problem.tensors.get("mask", np.ones(1, bool))
    mask = mask.reshape((1,) * (4 - mask.ndim) + mask.shape)
    if mask.shape[2] > 1:
        mask = mask[:, :, rows]
    added = np.where(mask, 0.0, -np.inf) if mask.dtype == bool else mask.astype(np.float64)
    if "M" in problem.form.mask_axes:
        missing = problem.sizes.total - added.shape[3]
        added = np.pad(added, [(0, 0), (0, 0), (0, 0), (0, missing)], constant_values=-np.inf)
    return added


def as_one_mask(form: Form) -> Form:
    """The form in which a full mask does the work of causality, window and valid lengths."""
    return replace(
        form,
        mask=form.mask or "bool",
        mask_axes="BHLS" if "H" in form.mask_axes else "B1LS",
        causal=False,
        window=None,
        cache="" if form.cache == "static" else form.cache,
    )


def restate(problem: Problem, form: Form) -> Problem:
    """The same computation in a form that a route can express.

    The new form may take rules of position into its mask, spell out a broadcast mask, or have
    the past joined to the keys.
    """
    old, sizes, tensors = problem.form, problem.sizes, dict(problem.tensors)
    folded = (old.causal, old.window, old.cache == "static") != (
        form.causal,
        form.window,
        form.cache == "static",
    )
    respelt = (form.mask, form.mask_axes) != (old.mask, old.mask_axes) and "?" not in form.mask_axes
    if folded or respelt:
        rows = np.arange(sizes.queries)
        added = additive_mask(problem, rows)
        if folded:
            added = np.where(in_reach(problem, query_positions(problem, rows)), added, -np.inf)
        heads = sizes.heads if added.shape[1] > 1 or "H" in form.mask_axes else 1
        mask = added == 0 if form.mask == "bool" else added
        mask = mask.astype(form.input_type("mask", problem.dtype))
        tensors["mask"] = np.broadcast_to(mask, (sizes.batch, heads, rows.size, sizes.total)).copy()
    if old.cache == "past" and not form.cache:
        for new, past in (("k", "past_key"), ("v", "past_value")):
            tensors[new] = np.concatenate([tensors[past], tensors[new]], axis=2)
        sizes = replace(sizes, keys=sizes.total, past=0)
    return Problem(form, sizes, problem.dtype, tensors)
