"""Where the work runs: the device, the threads and the memory allocator."""

import ctypes
import platform
from functools import cache

import torch

from dragoman.errors import DragomanError
from dragoman.kernels import builds
from dragoman.kernels.threads import thread_count


def find_device(name: str) -> torch.device:
    """The device called cpu, cuda, cuda:N or mps, if this machine has it."""
    counts = {"cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    name = str(name).strip().lower()
    if name == "cpu":
        return torch.device(name)
    kind, _, index = name.partition(":")
    if kind not in counts or (index and not index.isdecimal()):
        raise DragomanError(f"There is no device called {name!r}.", "Use cpu, cuda, cuda:N or mps.")
    if int(index or 0) >= counts[kind]():
        raise DragomanError(f"PyTorch {torch.__version__} finds no {name} device here.", "Use --device cpu.")
    return torch.device(kind, int(index or 0))


@cache
def has_bf16(device: torch.device) -> bool:
    """Whether this is a GPU that multiplies bfloat16 in hardware: NVIDIA's do from Ampere on."""
    return device.type == "cuda" and not torch.version.hip and torch.cuda.get_device_capability(device)[0] >= 8


def has_flash(device: torch.device) -> bool:
    """Flash attention needs such a GPU too, and a build of PyTorch that has the kernel."""
    return has_bf16(device) and torch.backends.cuda.is_flash_attention_available()


def use_threads(count: int | None) -> int:
    """Set the threads that PyTorch and the kernels share. The default is one for each core that may be used."""
    count = min(torch.get_num_threads(), thread_count(None)) if count is None else thread_count(count)
    torch.set_num_threads(count)
    return count


def hold_shares(count: int) -> None:
    """Have the kernels cut their work as for so many threads, and so give those bits on any number. 0 ends that."""
    if builds.path() != builds.PYTORCH:
        builds.kernels().hold_shares(count)


def keep_freed_memory() -> None:
    """Stop glibc from handing large tensors back to the system, for the rest of the process.

    Each training step would otherwise fault in again every page that the last one freed.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)


def return_tape_memory() -> None:
    """Hand back the pages that the kernels keep for the next forward pass, which nothing else could use."""
    if builds.path() != builds.PYTORCH:
        builds.kernels().release_spare_pages()


def return_freed_memory() -> None:
    """Hand back, this once, what `keep_freed_memory` has kept."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
