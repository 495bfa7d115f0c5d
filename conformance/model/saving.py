"""Sample inputs as .npz files: the user's, and those that show a failure."""

import hashlib
import io
import zipfile
from pathlib import Path

import numpy as np

from ...spec.dtypes import Tensors
from ..errors import UsageError
from ..storage.files import write_file

MAX_INPUT_BYTES = 2**30


def read_inputs(path: Path) -> Tensors:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_INPUT_BYTES:
                raise UsageError(f"{path} holds over {MAX_INPUT_BYTES:,} bytes of inputs")
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(array) for name, array in arrays.items()}
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist") from None
    except (zipfile.BadZipFile, ValueError):
        raise UsageError(f"{path} is not an .npz file of numeric arrays") from None


def save_inputs(folder: Path, stem: str, tensors: Tensors) -> Path:
    """The name holds a digest of the contents, so a file is never replaced by another."""
    # NumPy's format has no bfloat16, and float32 holds it exactly.
    arrays = {
        n: a.astype(np.float32) if a.dtype.name == "bfloat16" else a for n, a in tensors.items()
    }
    digest = hashlib.sha256()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            digest.update(f"{name}{array.shape}".encode() + array.tobytes())
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array)
    path = folder / f"{stem}-{digest.hexdigest()[:10]}.npz"
    if not path.exists():
        write_file(path, buffer.getvalue())
    return path
