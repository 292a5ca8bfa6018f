"""What Dragoman raises for a fault that the user can mend."""

import importlib
import sys
from types import ModuleType


class DragomanError(Exception):
    """A `cause` says what happened and where, and the `advice` what to do next. Each is whole sentences.

    Only the advice may name the command line's options, which a server's client does not have. The command line
    prints both, with no traceback.
    """

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}".rstrip()


def is_light_install() -> bool:
    from importlib.util import find_spec

    return "torch" not in sys.modules and find_spec("torch") is None


def import_extra(module: str, extra: str) -> ModuleType:
    """A library that comes only with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        missing = error.name or module
        if is_light_install():  # over which an extra would install the whole package
            raise DragomanError(f"This needs {missing}.", f"Run: pip install {missing.partition('.')[0]}") from None
        raise DragomanError(
            f"This needs {missing}, which comes with the extra called {extra}.",
            f"In Dragoman's folder, run: pip install '.[{extra}]'",
        ) from None
