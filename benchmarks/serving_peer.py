"""CTranslate2 behind a plain FastAPI route, on the same event loop and HTTP parser as Dragoman, with no access log.

python -m benchmarks.serving_peer FOLDER BEAM INTER INTRA
"""

import socket
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks import peers


class Question(BaseModel):
    q: str
    source: str
    target: str


class Answer(BaseModel):
    translatedText: str


def main(folder: str, beam: str, inter: str, intra: str) -> None:
    model, app = peers.ctranslate2(Path(folder), "", int(inter), int(intra), 32), FastAPI()

    @app.post("/translate")
    def translate(question: Question) -> Answer:
        return Answer(translatedText=model([question.q], int(beam))[0])

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="error")).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
