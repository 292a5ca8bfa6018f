"""The files of one Marian model, in a folder or a zip, each perhaps gzipped: which is which, and their bytes."""

import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.resources.abc import Traversable
from pathlib import Path

from dragoman.errors import DragomanError
from dragoman.text.encodings import decode, encoding_of
from dragoman.text.lines import harmless

MAX_MODEL, MAX_PART, MAX_NOTE = 4_000_000_000, 200_000_000, 1_000_000
"""In unpacked bytes: the weights; a vocabulary or a shortlist; a file of settings or a README."""

UNREADABLE = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What unpacking raises. RuntimeError is for a password, or an unknown kind of compression."""

AGAIN = "Download it again."

# Not a shortlist, Bergamot's estimator of quality, transformers' pickle, or what a run of Marian keeps for resuming.
_WEIGHTS = r"(?!lex|qualitymodel|pytorch_model|training_args).*(?<!\.optimizer)(?<!\.orig)\.(npz|bin)"
_GZIP = b"\x1f\x8b"
_BLOCK = 1 << 24


class Package:
    """Files are known by their names in lower case, without `.gz`. `name` is what the user called the whole."""

    def __init__(self, name: str, folder: Traversable, weights: str | None = None) -> None:
        files = sorted((file for file in folder.iterdir() if file.is_file()), key=lambda file: file.name, reverse=True)
        self.name, self._files = name, {_key(file.name): file for file in files if not file.name.startswith(".")}
        if weights:
            self._files[_key(weights)] = folder / weights
        self._weights = weights and _key(weights)

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._files

    def find(self, pattern: str) -> list[str]:
        return sorted(name for name in self._files if re.fullmatch(pattern, name))

    def weights(self) -> str:
        found = [self._weights] if self._weights else self.find(_WEIGHTS)
        if not found:
            raise DragomanError(f"{self.name} holds no Marian model: no .npz or .bin file.", "Check what it is.")
        if len(found) > 1:
            raise DragomanError(
                f"{self.name} holds several models: {listed(found)}.",
                "Name the file of one, unpacked if it is in a zip.",
            )
        return found[0]

    def label(self, name: str) -> str:
        """What a message calls a file."""
        return harmless(self._files[_key(name)].name)

    def read(self, name: str, limit: int) -> bytes:
        try:
            with ExitStack() as stack:
                file = stack.enter_context(self._files[_key(name)].open("rb"))
                is_packed = file.read(2) == _GZIP  # a browser may have unpacked it, and kept its name
                file.seek(0)
                stream, data = stack.enter_context(gzip.open(file)) if is_packed else file, io.BytesIO()
                while data.tell() <= limit and (block := stream.read(_BLOCK)):
                    data.write(block)
        except UNREADABLE as error:
            raise unreadable(self.label(name), error) from None
        if data.tell() > limit:
            raise DragomanError(f"{self.label(name)} has over {limit:,} bytes, which is more than Dragoman reads.")
        return data.getvalue()

    def text(self, name: str, limit: int = MAX_NOTE) -> str:
        data = self.read(name, limit)
        try:
            return decode(data, encoding_of(data[:4]), name).removeprefix("\ufeff")
        except DragomanError:
            raise DragomanError(f"{self.label(name)} is not UTF-8 text.", AGAIN) from None


def is_marian(path: Path) -> bool:
    """By its names alone. A folder with a config.json is in transformers' format, or in ours."""
    try:
        if not path.is_dir():
            return path.is_file() and bool(re.fullmatch(rf".*\.zip|{_WEIGHTS}", _key(path.name)))
        return not (path / "config.json").exists() and bool(Package("", path).find(_WEIGHTS))
    except OSError:
        return False


@contextmanager
def open_package(path: Path) -> Iterator[Package]:
    """A folder, a zip, or the folder of the weights file that `path` names. Nothing is extracted."""
    with ExitStack() as stack:
        try:
            if path.is_dir():
                package = Package(str(path), path)
            elif path.suffix.lower() == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(path))
                names = (name for name in archive.namelist() if not name.startswith("__MACOSX"))
                models = (name for name in names if re.fullmatch(_WEIGHTS, _key(name.rpartition("/")[2])))
                folders = sorted({name[: name.rfind("/") + 1] for name in models})
                if len(folders) > 1:
                    raise DragomanError(f"{path} holds models in {listed(folders)}.", "Unpack it, and name one.")
                package = Package(str(path), zipfile.Path(archive, "".join(folders)))
            else:
                package = Package(str(path), path.parent, path.name)
        except UNREADABLE as error:
            raise unreadable(str(path), error) from None
        yield package


def unreadable(name: str, error: Exception) -> DragomanError:
    reason = harmless(getattr(error, "strerror", None) or str(error)).rstrip(".")
    return DragomanError(f"Cannot read {name}: {reason}.", "Check the file, or download it again.")


def listed(names: Sequence[str]) -> str:
    return harmless(", ".join(names), 300)


def _key(name: str) -> str:
    return name.lower().removesuffix(".gz")
