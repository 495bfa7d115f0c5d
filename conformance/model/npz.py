"""Sample inputs as .npz files: the user's, and those that show a failure."""

import hashlib
import io
import math
import zipfile
import zlib
from pathlib import Path

import numpy as np

from ...spec.dtypes import Array, Tensors
from ..errors import UsageError
from ..storage.documents import MIB, read_bytes
from ..storage.files import write_file

MAX_INPUT_BYTES = 128 * MIB
"""Uncompressed. Each process holds a few copies."""
_DAMAGED = (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, RuntimeError)


def read_inputs(path: Path) -> Tensors:
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    data = read_bytes(path, MAX_INPUT_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_INPUT_BYTES:
                raise UsageError(f"{path} holds over {MAX_INPUT_BYTES // MIB} MiB of inputs")
            arrays = {m.filename.removesuffix(".npy"): _array(archive, m) for m in members}
    except _DAMAGED:
        raise UsageError(f"{path} is not an .npz file of numeric arrays, or is damaged") from None
    if not arrays:
        raise UsageError(f"{path} holds no arrays")
    return arrays


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as file:
        # NumPy allocates whatever the header claims, before it reads any data.
        npy = np.lib.format
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if math.prod(shape) * dtype.itemsize > member.file_size:
            raise ValueError("the array is larger than its file")
        file.seek(0)
        return np.asarray(npy.read_array(file, allow_pickle=False))


def save_inputs(folder: Path, stem: str, tensors: Tensors) -> Path:
    """The name holds a digest of the contents, so a file is never replaced by another."""
    digest, buffer = hashlib.sha256(), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in tensors.items():
            if array.dtype.name == "bfloat16":  # The format lacks it, and float32 holds it exactly.
                array = array.astype(np.float32)
            digest.update(f"{name}{array.shape}".encode() + array.tobytes())
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array)
    path = folder / f"{stem}-{digest.hexdigest()[:10]}.npz"
    if not path.exists():
        write_file(path, buffer.getvalue())
    return path
