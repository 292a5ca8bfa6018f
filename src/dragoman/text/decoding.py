"""A whole file's bytes as text, and what to say when they are none."""

from dragoman.errors import DragomanError, MisreadError


def decode(data: bytes, encoding: str, name: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise undecodable(name, data[: error.start].decode(encoding, "replace").count("\n") + 1, encoding) from None
    except (LookupError, ValueError):
        raise unknown_encoding(encoding) from None


def undecodable(name: str, line: int, encoding: str) -> MisreadError:
    return MisreadError(
        f"{name}, line {line}, is not {encoding.removesuffix('-sig').upper()} text. Save the file as UTF-8",
        "name its encoding with --encoding (such as cp1252 or gb18030)",
    )


def unknown_encoding(encoding: str) -> DragomanError:
    return DragomanError(
        f"There is no text encoding called {encoding!r}. "
        "--encoding takes a name such as utf-8, cp1252, gb18030 or shift_jis."
    )
