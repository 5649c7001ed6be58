"""Where a network runs, in what precision, and in how large batches."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from autokg.runtime.forks import Fork

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def chosen(threads: int) -> torch.device:
    """Also sets this process up for torch. The worker has left visible only the GPU that the fold may use."""
    torch.set_num_threads(threads)
    if torch.cuda.is_available():
        return torch.device("cuda")
    if not Fork.is_inside and torch.backends.mps.is_available():
        return torch.device("mps")
    if sys.platform == "linux":
        _keep_freed_memory()
    return torch.device("cpu")


def of(net: torch.nn.Module) -> torch.device:
    return next(net.parameters()).device


def half_precision(device: torch.device) -> Any:
    """The type for mixed precision in training, or None where the hardware would only emulate it."""
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else None
    has_tiles = getattr(torch.cpu, "_is_amx_tile_supported", bool)
    return torch.bfloat16 if device.type == "cpu" and has_tiles() else None


def tensors(arrays: tuple[ndarray, ...], device: torch.device) -> list[torch.Tensor]:
    return [torch.from_numpy(np.ascontiguousarray(array)).to(device, non_blocking=True) for array in arrays]


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(one in str(error) for one in ("out of memory", "allocate memory"))


def inferred(function: Callable[[ndarray], torch.Tensor], order: ndarray, size: int) -> Iterator[tuple[int, ndarray]]:
    """Each place in `order` with its row of the output. The batches are halved whenever memory runs out."""
    done = 0
    while len(places := order[done : done + size]):
        try:
            with torch.inference_mode():
                output = function(places).float().cpu().numpy()
        except (RuntimeError, MemoryError) as error:
            if size == 1 or not is_out_of_memory(error):
                raise
            size //= 2
            continue
        done += len(places)
        yield from zip(places, output, strict=True)


def _keep_freed_memory() -> None:
    """glibc returns each large activation to the system, and the next step then faults every page in again."""
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
