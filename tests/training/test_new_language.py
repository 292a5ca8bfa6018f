"""Fine-tuning gives a multilingual model a language that it lacks, and leaves it the others."""

import shutil
import signal
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest

import dragoman
from benchmarks.multilingual_models import KINDS
from dragoman import DragomanError
from dragoman.engines.engine import Output
from dragoman.storage.folder import read_config, read_tokenizer
from dragoman.storage.weights import read_weights
from dragoman.text.tokenizer import UNK
from dragoman.training.batches import BatchBuilder
from dragoman.training.checkpoint import read_checkpoint
from dragoman.training.fine_tuning import replay
from dragoman.training.fine_tuning.languages import for_corpus, in_directions
from tests.support import fakes, multilingual


@pytest.mark.parametrize("kind", [KINDS[0], *(pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS[1:])])
def test_the_language_gets_a_token_and_its_letters_and_every_other_id_stays(kind, tmp_path_factory):
    base = multilingual.imported(kind, tmp_path_factory).folder
    before, after = fakes.load(base), fakes.load(multilingual.with_wixarika(base)).quiet()
    *old, new = after.config.multilingual.languages
    assert (tuple(old), new.tag, after.config.langs) == (before.config.multilingual.languages, "hch", ("es", "hch"))
    assert all(new.token in ids for ids in (after.config.search.banned, after.output_tokens, after.tokenizer.tag_ids))
    assert after.tokenizer.encode(fakes.SENTENCES) == before.tokenizer.encode(fakes.SENTENCES)
    for ids in (*after.tokenizer.encode(["rɨɨt"]), *after.tokenizer.encode_targets(["rɨɨt"])):
        assert (UNK not in ids, after.tokenizer.decode([ids])) == (True, ["rɨɨt"])
    pair = "a red boat", "ɨin rotɨs Boot"
    assert after.score(*pair)[0].log_probability != after.score(*pair, langs=("en", "hch"))[0].log_probability
    if not after.config.multilingual.only_target:
        assert after.translate(fakes.SENTENCES, langs=("en", "de")) != after.translate(fakes.SENTENCES)


def test_a_new_language_starts_among_its_nearest_relatives(tmp_path_factory):
    base = multilingual.imported("nllb", tmp_path_factory).folder
    config, tokenizer = read_config(base), read_tokenizer(base)
    latin_serbian, tuvan = (
        tokenizer.pieces(each) for each in for_corpus(config, tokenizer, ("sr-Latn", "tyv")).starts.values()
    )
    assert latin_serbian == ["srp_Cyrl"]
    assert {piece[-4:] for piece in tuvan} == {"Cyrl"}
    with pytest.raises(DragomanError, match="give its code of two or three letters"):
        for_corpus(config, tokenizer, ("es", "Wixarika"))


def test_the_bound_on_forgetting_watches_the_runs_direction_and_others(tmp_path_factory):
    config = read_config(multilingual.imported("nllb", tmp_path_factory).folder)
    english, german = (config.multilingual.find(tag).token for tag in ("en", "de"))
    probes = in_directions([(70, 2)] * 20, config.multilingual, ("en", "de"), 99)
    assert set(probes[::2]) == {((english, 70, 2), (german,))}
    assert len(set(probes[1::2])) > 5


@pytest.mark.slow
def test_a_run_that_adds_a_language_can_be_resumed(tmp_path, tmp_path_factory):
    base = multilingual.imported("nllb", tmp_path_factory).folder
    tuned = multilingual.with_wixarika(base)
    run, config = shutil.copytree(tuned, tmp_path / "run"), read_config(tuned)
    dragoman.train(base.with_name("pairs.tsv"), out=run, resume=True, steps=16, threads=1, quiet=True)
    assert (read_config(run).multilingual, read_config(run).langs) == (config.multilingual, config.langs)
    rows = (
        read_weights(each)["source_embedding.weight"][config.multilingual.find("hch").token] for each in (tuned, run)
    )
    assert not np.array_equal(*rows)


@pytest.mark.slow
def test_other_directions_are_replayed_alike_after_a_stop_and_a_finished_run_keeps_none(
    tmp_path, tmp_path_factory, monkeypatch
):
    base = multilingual.imported("nllb", tmp_path_factory).folder
    corpus, tokenizer = base.with_name("pairs.tsv"), read_tokenizer(multilingual.with_wixarika(base))
    make, seen, stop_at = BatchBuilder.batch, [], []

    def watched(self, step, spent):
        batch = make(self, step, spent)
        seen.append(batch.labels.tolist())
        if step in stop_at:
            signal.raise_signal(signal.SIGINT)
        return batch

    def run(name, **options):
        dragoman.train(corpus, out=tmp_path / name, langs=("es", "hch"), steps=6, threads=1, quiet=True, **options)

    def targets():
        return set(tokenizer.pieces(tokenizer.tag_ids.intersection(chain.from_iterable(seen))))

    # A random model never ends a translation.
    brief = SimpleNamespace(search=lambda sources, _: [[Output((*each.prefix, *each.ids[1:3]), 0)] for each in sources])
    monkeypatch.setattr(replay, "load_engine", lambda *arguments, build: (brief, None))
    monkeypatch.setattr(BatchBuilder, "batch", watched)
    run("forgetting", from_model=base, forget=True)
    assert targets() == {"hch_Latn"}
    seen.clear()
    run("whole", from_model=base)
    assert targets() > {"hch_Latn", "eng_Latn"}
    assert read_checkpoint(tmp_path / "whole").arrays["replayed targets"].size == 0
    whole, seen[:], stop_at[:] = list(seen), [], [3]
    with pytest.raises(KeyboardInterrupt):
        run("stopped", from_model=base)
    run("stopped", resume=True)
    assert seen == whole
