"""The precisions under test (SPEC.md, section 9)."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]

# Four times float32's own roundoff: its exp and division are rarely rounded correctly, and
# matrix hardware truncates where IEEE arithmetic would round.
FLOAT32_UNIT = 2.0**-22


@cache
def numpy_type(name: str) -> np.dtype[Any]:
    """ml_dtypes takes half a second to import, so only a type that NumPy lacks brings it in."""
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


@dataclass(frozen=True)
class Precision:
    name: str
    unit: float
    """The relative error allowed when an intermediate is stored."""
    operand_unit: float
    """The relative error allowed in an operand of a matrix product."""
    tiny: float
    """The absolute error allowed near zero."""

    @property
    def storage(self) -> np.dtype[Any]:
        return numpy_type(storage_name(self.name))

    def round(self, values: Array) -> Array:
        """The values in the storage type. Going through float32 gives the same bits everywhere."""
        return values.astype(np.float32).astype(self.storage)

    @property
    def lowest(self) -> float:
        if self.storage.kind == "f":  # NumPy's own types need not wait for the import.
            return float(np.finfo(self.storage).min)
        import ml_dtypes

        return float(ml_dtypes.finfo(self.storage).min)


PRECISIONS = {
    precision.name: precision
    for precision in (
        Precision("float32", FLOAT32_UNIT, FLOAT32_UNIT, 2.0**-120),
        Precision("float16", 2.0**-11, 2.0**-11, 2.0**-25),
        Precision("bfloat16", 2.0**-8, 2.0**-8, 2.0**-120),
        # Hardware may truncate to TF32's 11 bits instead of rounding, which doubles the error.
        Precision("tf32", FLOAT32_UNIT, 2.0**-10, 2.0**-120),
    )
}
DEFAULT_DTYPES = ("float32", "float16", "bfloat16")


def storage_name(dtype: str) -> str:
    """tf32 shares its inputs and expected values with float32."""
    return "float32" if dtype == "tf32" else dtype
