"""What a deviation means for someone who ships the model."""

from enum import Enum

from ..results.result import Result


class Effect(Enum):
    """The gravest first."""

    WRONG = "real tokens are wrong"
    NAN_IN_EMPTY_ROWS = "empty rows give NaN"
    EMPTY_ROWS = "only empty rows are wrong"
    WRONG_DTYPE = "only the dtype is wrong"
    HIDES_NAN = "only hides NaN"
    ON_THE_CPU = "falls back to the CPU"
    NO_OUTPUT = "fails to export or run"

    @property
    def rank(self) -> int:
        return list(Effect).index(self)


EMPTY_ROWS_EXPLAINED = (
    "An empty row is a token that may see no key, as in padding. Its NaN can spread to real tokens."
)
_BY_CAUSE = {
    "empty-rows-nan": Effect.NAN_IN_EMPTY_ROWS,
    "empty-rows-mean": Effect.EMPTY_ROWS,
    "empty-rows-unmasked": Effect.EMPTY_ROWS,
    "empty-rows-not-zero": Effect.EMPTY_ROWS,
    "lse-of-empty-rows": Effect.EMPTY_ROWS,
    "nan-query-lost": Effect.HIDES_NAN,
    "nan-query-lost-by-pytorch": Effect.HIDES_NAN,
    "fallback": Effect.ON_THE_CPU,
    "wrong-shape": Effect.NO_OUTPUT,
    "missing-output": Effect.NO_OUTPUT,
    "inputs-changed": Effect.WRONG,
    "cache-miswritten": Effect.WRONG,
}


def effect_of(result: Result) -> Effect:
    """Of a case's check. Whatever is not known to be milder counts as wrong tokens."""
    effect = _BY_CAUSE.get(str(result.cause))
    if effect is Effect.EMPTY_ROWS and result.damage and result.damage.not_finite:
        return Effect.NAN_IN_EMPTY_ROWS
    if result.cause == "wrong-dtype" and (result.ratio or 0) <= 1:
        return Effect.WRONG_DTYPE
    return effect or (Effect.WRONG if result.compared else Effect.NO_OUTPUT)
