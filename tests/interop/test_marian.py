"""Marian's own files. benchmarks/marian.py compares with Marian itself."""

import gzip
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import dragoman
from benchmarks.marian_files import with_options, write_bin
from dragoman import DragomanError
from dragoman.interop.marian import formats, package
from dragoman.interop.marian.loading import load_marian
from dragoman.storage.folder import read_config, read_tokenizer
from dragoman.storage.shortlist import read_shortlist
from dragoman.storage.weights import read_weights
from dragoman.text.tokenizer import EOS, UNK
from tests.support.fakes import SENTENCES
from tests.support.marian import (
    FIREFOX,
    OPUS,
    PRE_NORM,
    TARGETS,
    lexicon,
    save_firefox,
    save_opus,
    some_lists,
    vocabulary,
)

MODEL, LEX, VOCAB = "model.ende.intgemm.alphas.bin", "lex.50.50.ende.s2t.bin", "vocab.ende.spm"
APART = {"tied-embeddings-all": False}
SOURCE, TARGET = f"{SENTENCES[0]} é", TARGETS[3]


@pytest.fixture
def files(tmp_path):
    save_firefox(tmp_path / "files", int8=True, shortlist=True)
    return tmp_path / "files"


def traced(folder, source=SOURCE, target=TARGET):
    """The target's log-probabilities in each engine."""
    for model in (dragoman.load(folder, engine="torch"), dragoman.load(folder, precision="float32")):
        sides = model.tokenizer.encode([source]), model.tokenizer.encode_targets([target])
        yield model.engine.trace(*([(*ids, EOS)] for [ids] in sides))[0].log_probabilities


def same_weights(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize(
    "options",
    [
        FIREFOX,
        FIREFOX | APART | {"tied-embeddings": True, "transformer-tied-layers": [1, 1]},
        FIREFOX | APART | PRE_NORM | {"tied-embeddings-src": True, "output-omit-bias": True},
        OPUS | APART | PRE_NORM,
    ],
    ids=["firefox", "two vocabularies", "pre-norm ssru", "nothing tied"],
)
def test_an_import_computes_what_marian_does(options, tmp_path):
    network, (source, target) = save_firefox(tmp_path / "files", options)
    result = dragoman.import_model(tmp_path / "files", out=tmp_path / "out")
    wanted = network.log_probs([*source.encode(SOURCE), 0], [*target.encode(TARGET), 0])
    for found in traced(result.folder):
        assert found == pytest.approx(wanted, abs=1e-3)
    assert (result.difference, read_config(result.folder).langs) == (None, ("en", "de"))


def test_one_table_may_serve_two_vocabularies(tmp_path):
    network, (source, _) = save_firefox(tmp_path / "files")
    proto = source.serialized_model_proto().replace(b"<0x41>", b"<swap>").replace(b"<0x42>", b"<0x41>")
    (tmp_path / "files" / "trgvocab.spm").write_bytes(proto := proto.replace(b"<swap>", b"<0x42>"))
    (tmp_path / "files" / VOCAB).rename(tmp_path / "files" / "srcvocab.spm")
    target = type(source)(model_proto=proto)
    assert source.encode("A") != target.encode("A")
    wanted = network.log_probs([*source.encode("A"), 0], [*target.encode("A"), 0])
    for found in traced(dragoman.import_model(tmp_path / "files", out=tmp_path / "out").folder, "A", "A"):
        assert found == pytest.approx(wanted, abs=1e-3)


def test_with_a_shortlist_the_softmax_is_over_marians_candidates(tmp_path):
    network, sides = save_firefox(tmp_path / "files", shortlist=True)
    source, target, lists = [*sides[0].encode(SOURCE), 0], [*sides[1].encode(TARGET), 0], some_lists(network.sizes)
    candidates = {0, 1, 2, *source, *target, *(token for piece in source for token in lists[piece])}
    for shortlist in (True, False):
        out = dragoman.import_model(tmp_path / "files", out=tmp_path / str(shortlist), shortlist=shortlist).folder
        for found in traced(out):
            assert found == pytest.approx(network.log_probs(source, target, shortlist and candidates), abs=1e-3)


@pytest.mark.parametrize("options", [FIREFOX, FIREFOX | APART], ids=["one vocabulary", "two"])
def test_a_placeholder_is_a_candidate_wherever_the_translation_puts_it(options, tmp_path):
    save_firefox(tmp_path, options, shortlist=True)
    model = load_marian(tmp_path, with_shortlist=True)
    shortlist = read_shortlist(tmp_path, model.weights, len(model.tokenizer))
    [written] = model.tokenizer.encode_targets(["X1 (X9)"])
    with_one, without = map(shortlist.candidates, model.tokenizer.encode(["a X1", "a kite"]))
    assert with_one[written[:-1]].all()
    assert not without[written[:-1]].all()


def test_an_old_shortlist_may_end_before_the_vocabulary_does():
    found = formats.read_lexicon(LEX, lexicon([[4], [], *[[5, 6]] * 17]), (20, 20))
    assert (found.sources[[0, 1, -1]].tolist(), found.targets[[0, 1, -1]].tolist()) == ([0, 2, 18], [4, 5, 6])


def test_a_model_file_keeps_no_path_or_sentence_of_the_vocabularys_makers(files, tmp_path):
    proto = ModelProto.FromString((files / VOCAB).read_bytes())
    proto.trainer_spec.input.append("/secret/corpus.txt")
    proto.trainer_spec.model_prefix = proto.normalizer_spec.normalization_rule_tsv = "/secret/vocab"
    self_test = b"\x22\x0a\x0a\x08\x0a\x06secret"
    (files / VOCAB).write_bytes(proto.SerializeToString() + self_test)
    folder = dragoman.import_model(files, out=tmp_path / "out").folder
    path = dragoman.export(folder, to="dragoman", out=tmp_path / "out.dragoman", threads=1).path
    before, after = map(read_tokenizer, (folder, path))
    assert [b"secret" in each.protos[0] for each in (before, after)] == [True, False]
    assert after.encode([SOURCE, " ﬁ  x"]) == before.encode([SOURCE, " ﬁ  x"])


def test_int8_is_within_half_a_step_of_float32(files, tmp_path):
    network, _ = save_firefox(tmp_path / "exact")
    _, arrays = formats.read_model(MODEL, (files / MODEL).read_bytes())
    assert arrays.keys() == network.arrays.keys()
    assert not same_weights(arrays, network.arrays)
    for name, exact in network.arrays.items():
        assert arrays[name] == pytest.approx(exact, abs=abs(exact).max().item() / 253)


def test_gzipped_zipped_or_beside_another_pair_it_is_the_same_model(files, tmp_path):
    wanted = load_marian(files, with_shortlist=True).weights
    (packed := tmp_path / "outer" / "packed").mkdir(parents=True)
    (files / "qualityModel.ende.bin").write_bytes(b"no weights")
    for file in files.iterdir():
        (packed / f"{file.name.upper()}.gz").write_bytes(gzip.compress(file.read_bytes()))
    archive = Path(shutil.make_archive(tmp_path / "all", "zip", packed.parent))
    for name in (MODEL, LEX, VOCAB):
        (files / name.replace("ende", "deen")).write_bytes(b"of another model")
    for path in (packed, archive, files / MODEL):
        assert package.is_marian(path)
        assert same_weights(load_marian(path, with_shortlist=True).weights, wanted)
    with pytest.raises(DragomanError, match=r"several models: model\.deen.*, model\.ende"):
        load_marian(files)


def test_an_opus_zip_brings_its_search_languages_and_licence(tmp_path):
    network, ids = save_opus(tmp_path / "files")
    out = dragoman.import_model(shutil.make_archive(tmp_path / "opus", "zip", tmp_path / "files"), out=tmp_path / "out")
    sides = ((vocabulary("source", False), SOURCE), (vocabulary("target", False), TARGET))
    wanted = network.log_probs(
        *([ids.get(p, 1) for p in [*side.encode_as_pieces(text), "</s>"]] for side, text in sides)
    )
    for found in traced(out.folder):
        assert found == pytest.approx(wanted, abs=1e-3)
    config = read_config(out.folder)
    assert (config.langs, config.search.beam, config.search.length_penalty) == (("en", "de"), 6, 0.6)
    assert config.search.banned == (UNK,)
    assert config.training.items() >= {"imported_from": "opus.zip", "license": "cc-by-4.0"}.items()


def test_a_language_picks_its_tag_which_is_never_written(tmp_path):
    save_opus(tmp_path / "files", tags=[">>deu<<", ">>nld<<"])
    model = dragoman.load(dragoman.import_model(tmp_path / "files", out=tmp_path / "nl", langs=["en", "nl"]).folder)
    assert model.config.prefix == ">>nld<< "
    assert model.tokenizer.pieces(model.config.search.banned) == ["<unk>", ">>deu<<", ">>nld<<"]
    tagged = dragoman.import_model(tmp_path / "files", out=tmp_path / "de", prefix=">>deu<< ")
    assert read_config(tagged.folder).langs == ("en", "de")
    shipped = dragoman.export(tagged.folder, to="dragoman", out=tmp_path / "nl.dragoman", langs=["en", "nl"], threads=1)
    assert read_config(shipped.path).prefix == ">>nld<< "
    with pytest.raises(DragomanError, match="no language tag >>fra<<"):
        dragoman.import_model(tmp_path / "files", out=tmp_path / "fr", prefix=">>fra<<")


def test_a_vocabulary_in_yaml_is_all_text():
    pieces = ["no", "1.0", "~", "<<", "a\x85b", "\u2028", "\x7f", "\ufeffa", "▁#"]
    text = "".join(f"{piece}: {row}\n" for row, piece in enumerate(pieces)) + '"\\"": 9\n? long\n: 10\nno: 11\n'
    wanted = {piece: row for row, piece in enumerate([*pieces, '"', "long"])}
    assert formats.read_vocabulary("vocab.yml", text) == wanted
    assert formats.read_vocabulary("opus.src.vocab", "\r\n".join(wanted) + "\r\n") == wanted
    for wrong in ("a: b", "a: [1]", "a: {b: 1}", "- a", "a", "a: &x 1\nb: *x", '"a: 1'):
        with pytest.raises(DragomanError, match="no table of pieces"):
            formats.read_vocabulary("vocab.yml", wrong)


@pytest.mark.parametrize(
    "changes",
    [
        {"type": "s2s"},
        {"dec-cell": "gru"},
        {"layer-normalization": True},
        {"right-left": True},
        {"lemma-dim-emb": 6},
        {"transformer-decoder-autoreg": "average-attention"},
        {"transformer-decoder-dim-ffn": 99},
        {"transformer-ffn-activation": "gelu"},
        {"transformer-ffn-depth": 3},
        {"transformer-postprocess": "dhn"},
        {"transformer-postprocess-emb": "nd"},
        {"transformer-postprocess-top": "n"},
        {"transformer-preprocess": "n"},
        {"transformer-rnn-projection": True},
        {"transformer-tied-layers": [1]},
        {"transformer-train-position-embeddings": True},
        {"transformer-of-the-future": "yes"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_other_arithmetic_is_refused_by_its_name(changes, tmp_path):
    network, _ = save_firefox(tmp_path)
    write_bin(tmp_path / MODEL, with_options(network.arrays, FIREFOX | changes))
    with pytest.raises(DragomanError, match=f"the Marian option {next(iter(changes))}: "):
        load_marian(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decoder_l1_rnn_gamma": np.ones((1, 8), np.float32)}, "decoder_l1_rnn_gamma, for which"),
        ({"decoder_l1_rnn_W": np.ones((8, 9), np.float32)}, r"decoder_l1_rnn_W is \[8, 9\]"),
        ({"decoder_l1_rnn_W": np.full((8, 8), np.nan)}, "NaN"),
        ({"decoder_l1_rnn_W": np.ones((8, 8), np.int32)}, "int32"),
        ({"Wemb": np.ones((7, 8), np.float32)}, "pieces, and the model 7"),
        ({"Wemb": np.array([print], object)}, "pickle"),
    ],
)
def test_wrong_arrays_are_refused(changes, message, tmp_path):
    network, _ = save_firefox(tmp_path)
    np.savez(tmp_path / "model.npz", **with_options(network.arrays | changes, FIREFOX))
    with pytest.raises(DragomanError, match=message):
        load_marian(tmp_path / "model.npz")


def test_a_missing_or_foreign_part_is_named(files, tmp_path, monkeypatch):
    size = len(vocabulary())
    for data, message in [
        (lexicon([[5]] * (size + 1)), "another vocabulary"),
        (lexicon([[5]] * (size // 2)), "another vocabulary"),
        (lexicon([[size]] * size), "another vocabulary"),
        (lexicon([[5]] * size, offsets=[0, 2, 1, *range(3, size + 1)]), "out of order"),
        (lexicon([[5]] * size).replace(struct.pack("<2I", 5, 5), struct.pack("<2I", 5, 6)), "checksum"),
        (b"der the 0.5\n" * 9, "not a binary shortlist"),
    ]:
        (files / LEX).write_bytes(data)
        with pytest.raises(DragomanError, match=message):
            dragoman.import_model(files, out=tmp_path / "out", shortlist=True)
    (files / LEX).unlink()
    for name in (files, tmp_path / "of-transformers"):
        with pytest.raises(DragomanError, match="Leave out --shortlist"):
            dragoman.import_model(name, out=tmp_path / "out", shortlist=True)
    (files / VOCAB).unlink()
    with pytest.raises(DragomanError, match="Cannot tell the vocabularies"):
        load_marian(files)
    save_opus(opus := tmp_path / "opus")
    (opus / "source.spm").rename(opus / "source.bpe")
    with pytest.raises(DragomanError, match="subword-nmt"):
        load_marian(opus)
    (files / MODEL).write_bytes(gzip.compress(bytes(2000)))
    with pytest.raises(DragomanError, match="over 1,999 bytes"), package.open_package(files) as opened:
        opened.read(MODEL, 1999)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    network, _ = save_firefox(folder := tmp_path_factory.mktemp("originals"), int8=True, shortlist=True)
    np.savez(folder / "model.npz", **with_options(network.arrays, FIREFOX))
    return folder


@settings(max_examples=120)
@given(
    st.sampled_from([MODEL, "model.npz", LEX]), st.integers(0, 7000), st.binary(min_size=1, max_size=8), st.booleans()
)
def test_a_damaged_file_is_read_or_refused_and_a_cut_one_refused(originals, name, place, noise, is_cut):
    data = (originals / name).read_bytes()
    place %= len(data)
    data = data[:place] if is_cut else data[:place] + noise + data[place + len(noise) :]
    try:
        formats.read_lexicon(name, data, (len(vocabulary()),) * 2) if name == LEX else formats.read_model(name, data)
    except DragomanError as error:
        assert name in error.cause  # noqa: PT017
    else:
        assert not is_cut


def test_bytes_spell_a_new_letter_so_fine_tuning_adds_no_piece(files):
    tokenizer = load_marian(files).tokenizer
    adapted, new = tokenizer.adapted(["ŋ<x"], ["ŋ<x"])
    assert new == []
    assert adapted.decode(adapted.encode_targets(["ŋ<x>"])) == ["ŋ<x>"]


@pytest.mark.slow
def test_the_command_needs_no_transformers_and_fine_tuning_drops_the_shortlist(files, tmp_path):
    code = "import sys; sys.modules['transformers'] = None; from dragoman.cli import main; main()"
    command = [sys.executable, "-c", code, "import", files, "--shortlist", "--out", tmp_path / "base"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Saved the model" in done.stdout
    assert "shortlist" in done.stderr
    (tmp_path / "pairs.tsv").write_text("".join(f"{SENTENCES[0]} {n}\t{TARGETS[0]} {n}\n" for n in range(30)))
    dragoman.train(tmp_path / "pairs.tsv", from_model=tmp_path / "base", out=tmp_path / "tuned", steps=2, forget=True)
    assert "shortlist.tokens" in read_weights(tmp_path / "base").keys() - read_weights(tmp_path / "tuned").keys()


def test_the_inspector_shows_the_translation_that_the_shortlist_gives(files, tmp_path):
    from dragoman.learn.inspector.sentence import describe_sentence

    model = dragoman.load(dragoman.import_model(files, out=tmp_path / "out", shortlist=True).folder, engine="torch")
    parts = SOURCE, model.engine.model, model.tokenizer, model.config, 1
    shown, [wanted] = describe_sentence(*parts, model.engine.shortlist), model.hypotheses([SOURCE], verbatim=True)
    assert shown["target"]["text"] == wanted.text != describe_sentence(*parts)["target"]["text"]
    total = sum(np.log(step["probability"]) for step in shown["predictions"])
    assert total == pytest.approx(wanted.hypotheses[0].log_probability, abs=1e-2)
