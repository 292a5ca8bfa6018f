import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import dragoman
from dragoman import DragomanError
from dragoman.interop.marian import firefox
from dragoman.interop.marian.firefox import fetch_firefox
from dragoman.storage.folder import read_config
from dragoman.storage.weights import read_kinds
from tests.support.marian import save_firefox

KEYS = {"model": "model", "vocab": "vocab", "lex": "lexicalShortlist"}
WEIGHTS = "/store/a%20run/model.ende.intgemm.alphas.bin.gz"


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A loopback server that stands in for the real address in every test here."""
    site = SimpleNamespace(files={}, requests=[], cache=tmp_path / "cache")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self.path)
            self.send_response(200 if self.path in site.files else 404)
            self.end_headers()
            self.wfile.write(site.files.get(self.path, b""))

        def log_message(self, *_):
            pass

    save_firefox(tmp_path / "files", int8=True, shortlist=True)
    files = {}
    for path in (tmp_path / "files").iterdir():
        site.files[f"/store/a%20run/{path.name}.gz"] = gzip.compress(path.read_bytes())
        files[KEYS[path.name.partition(".")[0]]] = {"path": f"a run/{path.name}.gz"}
    site.sha256 = files["model"]["uncompressedHash"] = hashlib.sha256(gzip.decompress(site.files[WEIGHTS])).hexdigest()
    models = {"xx-yy": [{"architecture": "of another form"}]}
    for source, target, size, status in [
        ("en", "de", "base", None),
        ("en", "de", "tiny", "Release Android"),
        ("en", "de", "base-memory", "Release Desktop"),
        ("en", "zh", "tiny", "Release"),
        ("en", "zh_hant", "base", "Release"),
        ("fr", "en", "tiny", "Nightly"),
    ]:
        entry = {"architecture": size, "releaseStatus": status, "sourceLanguage": source, "targetLanguage": target}
        models.setdefault(f"{source}-{target}", []).append(entry | {"files": files})
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        origin = f"http://127.0.0.1:{server.server_port}"
        site.files["/models.json"] = json.dumps({"baseUrl": f"{origin}/store", "models": models}).encode()
        monkeypatch.setattr(firefox, "LIST", f"{origin}/not-the-variable.json")
        monkeypatch.setenv("DRAGOMAN_FIREFOX_LIST", f"{origin}/models.json")
        monkeypatch.setenv("DRAGOMAN_CACHE", str(site.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield site
        server.shutdown()


def test_it_imports_the_released_model_with_its_licence(site, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = dragoman.import_model("firefox", langs=["English", "DE"], out=tmp_path / "out")
    config = read_config(result.folder)
    assert (config.model.decoder, config.search.beam, config.langs) == ("ssru", 1, ("en", "de"))
    wanted = {"imported_from": "firefox:base-memory en-de", "revision": site.sha256, "license": "mpl-2.0"}
    assert config.training.items() >= wanted.items()
    assert "Downloading model.bin.gz" in capsys.readouterr().err
    notes = " ".join(result.notes)
    assert "mpl-2.0" in notes
    assert "firefox:tiny (Release Android)" in notes


def test_the_shortlist_is_fetched_and_used_only_on_request(site, tmp_path):
    for wanted in (False, True, False):
        out = tmp_path / str(len(site.requests))
        dragoman.import_model("firefox", langs=["en", "de"], out=out, **({"shortlist": True} if wanted else {}))
        assert ("shortlist.tokens" in read_kinds(out), "/lex." in site.requests[-1]) == (wanted, wanted)


@pytest.mark.parametrize(
    ("name", "langs", "wanted"),
    [
        ("Firefox:TINY", ("en", "de-AT"), "firefox:tiny en-de"),
        ("firefox:tiny", ("fr", "en"), "firefox:tiny fr-en"),
        ("firefox", ("eng", "zh-CN"), "firefox:tiny en-zh"),
        ("firefox", ("en", "zh-TW"), "firefox:base en-zh-Hant"),
    ],
)
def test_the_languages_and_the_size_choose(name, langs, wanted):
    assert fetch_firefox(name, langs)[1].name == wanted


@pytest.mark.parametrize(
    ("name", "langs", "message"),
    [
        ("firefox", None, "--langs en de"),
        ("firefox", ("fr", "de"), r"From fr it has en\. Into de it has en\."),
        ("firefox", ("en", "hch"), "de en fr zh zh-Hant"),
        ("firefox", ("fr", "en"), r"no released model.*firefox:tiny \(Nightly\)"),
        ("firefox:huge", ("en", "de"), r"size huge.*firefox:base \(not released\)"),
    ],
)
def test_what_is_not_there_is_refused_with_what_is(site, name, langs, message):
    with pytest.raises(DragomanError, match=message):
        fetch_firefox(name, langs)
    assert set(site.requests) <= {"/models.json"}


def test_the_cache_serves_without_a_network_and_a_damaged_file_is_fetched_again(site):
    folder, *_ = fetch_firefox("firefox", ("en", "de"))
    (folder / "model.bin.gz").write_bytes(gzip.compress(b"other"))
    del site.files["/models.json"], site.requests[:]
    *_, notes = fetch_firefox("firefox", ("en", "de"))
    assert site.requests == ["/models.json", WEIGHTS]
    assert "The copy in the cache was used" in notes[0]
    assert (folder / "model.bin.gz").read_bytes() == site.files[WEIGHTS]


@pytest.mark.parametrize(
    ("path", "data", "message"),
    [
        (WEIGHTS, gzip.compress(b"other"), "wrong checksum"),
        (WEIGHTS, None, "answered 404"),
        ("/store/a%20run/vocab.ende.spm.gz", gzip.compress(bytes(99))[:-5], "wrong checksum"),
        ("/models.json", b"<html>Sign in</html>", "not a list of Firefox's models"),
        ("/models.json", b'{"baseUrl": 1, "models": {"a": 1}}', "not a list of Firefox's models"),
    ],
)
def test_a_bad_answer_is_refused_and_not_kept(site, tmp_path, path, data, message):
    site.files[path] = data
    if data is None:
        del site.files[path]
    with pytest.raises(DragomanError, match=message):
        dragoman.import_model("firefox", langs=["en", "de"], out=tmp_path / "out")
    assert data not in [file.read_bytes() for file in site.cache.rglob("*") if file.is_file()]
    assert not (tmp_path / "out").exists()
