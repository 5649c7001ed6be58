"""Stores predictions as .npy files, with no pickle, so that reading an experiment's output runs none of its code.

Numbers are a plain array. Opaque predictions are one array of bytes: the length of a JSON header, the header, and the
arrays that it points to. Those are memory-mapped, so that masks are read only while they are used.
"""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

_ALIGNMENT = 8


def cells(values: Sequence[Any]) -> ndarray:
    """An object array with one column, whatever the values' own shapes."""
    return np.fromiter(values, object, len(values))[:, None]


def save(path: Path, predictions: ndarray) -> None:
    with path.open("wb") as file:
        if predictions.dtype != object:
            return np.save(file, predictions)
        blobs, size = list[ndarray](), 0

        def encode(value: Any) -> Any:
            """Each JSON object is a tag, so that a prediction's own dictionaries cannot be taken for one."""
            nonlocal size
            if isinstance(value, ndarray | bytes):
                array = value if isinstance(value, ndarray) else np.frombuffer(value, "uint8")
                blobs.append(array)
                start, size = size, size + _padded(array.nbytes)
                return {"array" if isinstance(value, ndarray) else "bytes": [start, array.dtype.str, array.shape]}
            if isinstance(value, dict):
                return {"dict": [[encode(key), encode(one)] for key, one in value.items()]}
            if isinstance(value, tuple):
                return {"tuple": [*map(encode, value)]}
            return [*map(encode, value)] if isinstance(value, list) else value

        header = json.dumps([predictions.shape, [*map(encode, predictions.flat)]]).encode()
        header = header.ljust(_padded(len(header)))
        layout = {"descr": "|u1", "fortran_order": False, "shape": (_ALIGNMENT + len(header) + size,)}
        np.lib.format.write_array_header_1_0(file, layout)
        file.write(len(header).to_bytes(_ALIGNMENT, "little") + header)
        for blob in blobs:
            file.write(blob.tobytes().ljust(_padded(blob.nbytes), b"\0"))
    return None


def load(path: Path) -> ndarray:
    packed = np.load(path, mmap_mode="r")
    if packed.dtype != "uint8":
        return np.array(packed)
    packed = np.asarray(packed)
    end = _ALIGNMENT + int.from_bytes(packed[:_ALIGNMENT].tobytes(), "little")

    def decode(tagged: dict[str, Any]) -> Any:
        ((tag, content),) = tagged.items()
        if tag in ("dict", "tuple"):
            return dict(content) if tag == "dict" else tuple(content)
        start, dtype, shape = content
        array = np.frombuffer(packed, dtype, math.prod(shape), end + start).reshape(shape)
        return array if tag == "array" else array.tobytes()

    shape, values = json.loads(packed[_ALIGNMENT:end].tobytes(), object_hook=decode)
    return cells(values).reshape(shape)


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
