"""The sizes of the errors that SPEC.md section 9 allows, as every bound counts them."""

SAFETY = 3.0
"""Independent roundings add in quadrature; the bound is this many times their root."""
SCALE_ROUNDINGS = 3.0
"""The scale may be computed in the dtype, and its root applied to both Q and K."""
SUM_UNIT = 2.0**-23
"""One float32 addition, which may truncate."""
DRIFT_UNIT = 2.0**-24
"""What a sum that truncates may lose with each term: half of its last place on average. Tensor
cores truncate less often, and three whole places for every eight terms is still less."""
TERMS_AT_ONCE = 8
"""Tensor cores take this many terms in a step, and truncate unless all of them are zero."""
EXP_UNIT = 2.0**-20
"""Vectorised exp is accurate to about 16 roundoffs of float32, whatever the dtype."""
