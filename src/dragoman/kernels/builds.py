"""CPU dispatch: finds the build of the C++ for this processor's instruction set. The sources are in csrc/."""

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import ModuleType

from dragoman.errors import DragomanError

SWITCH = "DRAGOMAN_CPU"
"""The environment variable that forces one of `paths()`."""

PYTORCH = "pytorch"

_CHOSEN = ContextVar("path", default="")


@functools.cache
def paths() -> tuple[str, ...]:
    """The ways to compute that work here, the default first."""
    try:
        supported = engine().supported_isas()
    except ImportError:  # not built, or built for another system
        supported = []
    return (*filter(_is_built, supported), PYTORCH)


def path() -> str:
    """The way to compute that is in use."""
    name = _CHOSEN.get() or os.environ.get(SWITCH, "").strip().lower() or paths()[0]
    if name not in paths():
        raise DragomanError(f"{SWITCH} is {name!r}, but this machine can run only: {', '.join(paths())}.")
    return name


@contextmanager
def using(name: str) -> Iterator[None]:
    """Within this block, one of `paths()` is in use."""
    token = _CHOSEN.set(name)
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def pytorch_alone() -> AbstractContextManager[None]:
    """Within this block, the C++ kernels are not used."""
    return using(PYTORCH)


def kernels() -> ModuleType:
    """The training kernels of csrc/bindings/train.cpp, unless `path()` is PYTORCH."""
    return _training_module(path())


def engine() -> ModuleType:
    """The inference engine of csrc/bindings/engine.cpp. This one module has every instruction set."""
    return _module("engine")


def engine_isa() -> str:
    """The instruction set that the engine should use, unless `path()` is PYTORCH. It never multiplies in bf16."""
    return {"avx512-bf16": "avx512-vnni", "emulated-bf16": "portable"}.get(path(), path())


def describe() -> str:
    if path() != PYTORCH:
        return f"C++ kernels ({path()})"
    if paths() != (PYTORCH,):
        return f"PyTorch alone (as {SWITCH} asks)"
    return "PyTorch alone (for the faster C++ kernels, install Dragoman with GCC or Clang present)"


def _module_name(name: str) -> str:
    return f"{__package__}._{name.replace('-', '_')}"


def _is_built(name: str) -> bool:
    return importlib.util.find_spec(_module_name(name)) is not None


@functools.cache
def _module(name: str) -> ModuleType:
    return importlib.import_module(_module_name(name))


@functools.cache
def _training_module(name: str) -> ModuleType:
    """It runs on PyTorch's threads, through two functions of the stable C ABI."""
    import ctypes

    import torch

    # Only Windows does not look for a symbol in the libraries that a library needs.
    library = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
    functions = library.torch_parallel_for, library.torch_get_num_threads
    module = _module(name)
    module.use_threads(*(ctypes.cast(function, ctypes.c_void_p).value for function in functions))
    return module
