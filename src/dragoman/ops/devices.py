"""Where the work runs: the device, the threads and the memory allocator."""

import ctypes
import platform

import numpy as np
import torch

from dragoman.errors import DragomanError

MAX_THREADS = 1024


def find_device(name: str) -> torch.device:
    """The device called cpu, cuda, cuda:N or mps, if this machine has it."""
    counts = {"cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    name = str(name).strip().lower()
    if name == "cpu":
        return torch.device(name)
    kind, _, index = name.partition(":")
    if kind not in counts or (index and not index.isdecimal()):
        raise DragomanError(f"There is no device called {name!r}. Use cpu, cuda, cuda:N or mps.")
    if int(index or 0) >= counts[kind]():
        raise DragomanError(f"PyTorch {torch.__version__} finds no {name} device here. Use --device cpu.")
    return torch.device(kind, int(index or 0))


def use_threads(count: int | None) -> int:
    """Set the threads that PyTorch and the kernels share. The default is one for each core that may be used."""
    if count is None:
        import joblib  # unlike PyTorch, it knows a container's quota

        count = min(torch.get_num_threads(), joblib.cpu_count())
    if not (isinstance(count, int | np.integer) and 1 <= count <= MAX_THREADS):
        raise DragomanError(f"The number of threads must be a whole number from 1 to {MAX_THREADS:,}, not {count!r}.")
    torch.set_num_threads(count)
    return int(count)


def keep_freed_memory() -> None:
    """Stop glibc from handing large tensors back to the system, for the rest of the process.

    Each training step would otherwise fault in again every page that the last one freed.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
