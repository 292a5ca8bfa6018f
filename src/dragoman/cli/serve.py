"""dragoman serve"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dragoman.cli.options import Engine, Langs, Precision, Threads
from dragoman.server.limits import MB, PUBLIC_RATE, Limits

_MODELS = "A model's folder. To name its languages, write SRC:TGT=FOLDER."
_KEYS = "Require one of the keys in this file, one a line. DRAGOMAN_API_KEYS can hold them too."
_RATE = f"Texts a minute for each client; 0 for no limit. Default: none on loopback, and {PUBLIC_RATE} elsewhere."


def serve(
    models: Annotated[list[str], Argument(metavar="MODEL", help=_MODELS)],
    host: Annotated[str, Option("--host", metavar="HOST", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", metavar="PORT", min=0, max=65535, help="0 takes any free one.")] = 5000,
    langs: Langs = None,
    api_keys: Annotated[Path | None, Option(metavar="FILE", help=_KEYS)] = None,
    rate: Annotated[int | None, Option(metavar="N", min=0, help=_RATE)] = None,
    max_characters: Annotated[int, Option(metavar="N", min=1, help="In one text.")] = Limits.characters,
    max_batch: Annotated[int, Option(metavar="N", min=1, help="Texts in one request.")] = Limits.batch,
    max_file_mb: Annotated[int, Option(metavar="N", min=1, max=100, help="Of one file.")] = Limits.file_bytes // MB,
    max_queue: Annotated[int, Option(metavar="N", min=1, help="Requests in hand at once.")] = Limits.queue,
    threads: Threads = None,
    engine: Engine = "auto",
    precision: Precision = None,
) -> None:
    """Serve models over HTTP, with LibreTranslate's API and a web page."""
    from dragoman.native.cores import thread_count
    from dragoman.server import running
    from dragoman.server.keys import read_keys
    from dragoman.server.models import load_models
    from dragoman.server.service import Service

    keys = read_keys(api_keys)
    with running.listen(host, port) as listener:
        public = not running.is_loopback(listener)
        rate = PUBLIC_RATE * public if rate is None else rate
        limits = Limits(max_characters, max_batch, file_bytes=max_file_mb * MB, rate=rate, queue=max_queue)
        loaded = load_models(models, langs, threads=threads, engine=engine, precision=precision)
        service = Service(loaded, limits, keys, thread_count(threads))
        if public and not keys:
            print("Anyone who can reach this machine may use the server. --api-keys restricts it.", file=sys.stderr)
        pairs = ", ".join(f"{model.source} to {model.target}" for model in loaded.all)
        print(f"Serving {pairs} at {running.url_of(listener)} (Ctrl-C ends)", file=sys.stderr, flush=True)
        running.run(service, listener)
