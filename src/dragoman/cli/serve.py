"""dragoman serve"""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dragoman.cli import options
from dragoman.cli.output import write_notes
from dragoman.server.limits import MB, PUBLIC_RATE, Limits

_FILE_MB = Limits.file_bytes // MB

_access_option = partial(Option, rich_help_panel="Access")
_limit_option = partial(Option, rich_help_panel="Limits")


def serve(
    models: Annotated[
        list[str],
        Argument(
            metavar="MODEL", help="A model's folder or file. To name or choose its languages, write SRC:TGT=MODEL."
        ),
    ],
    langs: options.Langs = None,
    host: Annotated[
        str, _access_option("--host", metavar="HOST", help="0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[
        int, _access_option("--port", metavar="PORT", min=0, max=65535, help="0 takes any free one.")
    ] = 5000,
    api_keys: Annotated[
        Path | None,
        _access_option(
            metavar="FILE",
            help="Require one of the keys in this file, one a line. DRAGOMAN_API_KEYS can hold them too.",
        ),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        _access_option(
            metavar="ORIGIN", help="CORS: let this web page or browser extension call the server. May be repeated."
        ),
    ] = None,
    rate: Annotated[
        int | None,
        _limit_option(
            metavar="N",
            min=0,
            help=f"Rate limit, in texts a minute for each client; 0 for none. Default: {PUBLIC_RATE} from outside.",
        ),
    ] = None,
    max_characters: Annotated[int, _limit_option(metavar="N", min=1, help="In one text.")] = Limits.characters,
    max_batch: Annotated[int, _limit_option(metavar="N", min=1, help="Texts in one request.")] = Limits.batch,
    max_file_mb: Annotated[int, _limit_option(metavar="N", min=1, max=100, help="Of one file.")] = _FILE_MB,
    max_queue: Annotated[int, _limit_option(metavar="N", min=1, help="Requests in flight at once.")] = Limits.queue,
    memory: Annotated[
        list[str] | None,
        options.masking_option(
            "--memory",
            metavar="FILE",
            help="A translation memory, which answers first: a store such as memory.db, which is made if need be and "
            "takes corrections, or a corpus, which is only read. May be repeated, and written as SRC:TGT=FILE.",
        ),
    ] = None,
    glossary: Annotated[
        list[str] | None,
        options.masking_option(
            "--glossary",
            metavar="FILE",
            help="Terminology to use: CSV, TSV, XLSX or TBX. May be repeated, and written as SRC:TGT=FILE.",
        ),
    ] = None,
    protect: options.Protect = None,
    threads: options.Threads = None,
    engine: options.Engine = "auto",
    precision: options.Precision = None,
) -> None:
    """Serve models to a web page, CAT tools and programs.

    Examples:
      dragoman serve en-de fr-en
      dragoman serve nllb
      dragoman serve en-de --memory memory.db --glossary terms.csv
      dragoman serve en-de --host 0.0.0.0 --api-keys keys.txt
      dragoman serve en:de=my-model --allow-origin http://localhost:3000
    """
    from dragoman.kernels.threads import thread_count
    from dragoman.server import http_server
    from dragoman.server.auth import OPEN_NOTICE, OriginPolicy, parse_origin, read_keys
    from dragoman.server.models import load_models
    from dragoman.server.resources import load_resources
    from dragoman.server.service import Service
    from dragoman.server.translation import check_translates
    from dragoman.text.patterns import compile_patterns

    keys, patterns = read_keys(api_keys), compile_patterns(protect)
    origins = list(map(parse_origin, allow_origin or ()))
    with http_server.listen(host, port) as listener:
        loopback = http_server.is_loopback(listener)
        confidential = bool(memory or glossary)
        policy = OriginPolicy(
            loopback=loopback, keyed=bool(keys), origins=origins, host=host, confidential=confidential
        )
        limits = Limits(max_characters, max_batch, file_bytes=max_file_mb * MB, rate=rate, queue=max_queue)
        loaded = load_models(models, langs, threads=threads, engine=engine, precision=precision)
        if patterns:
            check_translates(loaded.all, "use --protect", "Leave that out, or serve the model by itself.")
        resources = load_resources(loaded, memory or (), glossary or ())
        service = Service(loaded, limits, policy, keys, thread_count(threads), patterns, resources)
        write_notes(resources.notes)
        if not (loopback or keys):
            write_notes([OPEN_NOTICE.format("this machine")])
            if resources.opened:
                writing = ", and write corrections into it" if resources.has_store else ""
                write_notes([f"They may also read the memory{writing}."])
        many = (f"{len(model.sources)} languages of {model.folder}" for model in loaded.multilingual)
        pairs = ", ".join([*(f"{model.source} to {model.target}" for model in loaded.all), *many])
        write_notes([f"Serving {pairs} at {http_server.url_of(listener)} (Ctrl-C ends)"])
        with closing(resources):
            http_server.run(service, listener)
