"""A whole file's bytes as text."""

from dragoman.errors import DragomanError


def decode(data: bytes, encoding: str, name: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise DragomanError(
            f"{name}, line {line}, is not {encoding.removesuffix('-sig').upper()} text. "
            "Save the file as UTF-8, or name its encoding with --encoding (such as cp1252 or gb18030)."
        ) from None
    except (LookupError, ValueError):
        raise DragomanError(
            f"Cannot read {name}: there is no text encoding called {encoding!r}. "
            "--encoding takes a name such as utf-8, cp1252, gb18030 or shift_jis."
        ) from None
