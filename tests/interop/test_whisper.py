"""An imported Whisper equals the original in transformers, and can be fine-tuned."""

import dataclasses
import json
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import dragoman
from dragoman import DragomanError
from dragoman.audio.whisper_features import whisper_frames, window_frames
from dragoman.config.generation import LATEST_START, GenerationConfig
from dragoman.config.search import Greedy
from dragoman.engines.engine import Source
from dragoman.engines.search.logits_processors import shape_transcripts
from dragoman.storage.description import describe_model
from dragoman.storage.folder import read_config
from dragoman.text.tokenizer import BOS, EOS
from dragoman.training.dataset import Sequences
from dragoman.training.fine_tuning.whisper import WindowPacking
from tests.support.runs import at_step, no_pictures, records  # noqa: F401
from tests.support.whisper import RATE, save_whisper, syllables, tokenizer

LAYOUTS = {"tiny": {}, "en": {"multilingual": False}, "turbo": {"num_mel_bins": 128, "tie_word_embeddings": False}}


def imported(folder, **layout):
    original = save_whisper(folder / "theirs", **layout)
    return original, dragoman.import_model(folder / "theirs", out=folder / "ours")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("whisper"))[1].folder


@pytest.mark.parametrize("bands", [80, 128])
@pytest.mark.parametrize("length", [1, 7001, 2 * RATE - 300, 2 * RATE])
def test_the_frames_are_those_of_transformers(bands, length):
    samples = syllables(2)[:length] + np.random.default_rng(0).normal(0, 0.01, length).astype(np.float32)
    extractor = transformers.WhisperFeatureExtractor(bands, chunk_length=2)
    wanted = extractor(samples, sampling_rate=RATE, return_tensors="np").input_features[0].T
    np.testing.assert_allclose(whisper_frames(samples, bands, 100).values.reshape(-1, bands), wanted, atol=2e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_language_the_silence_and_the_greedy_tokens_are_those_of_transformers(tmp_path, layout):
    original, result = imported(tmp_path, **LAYOUTS[layout])
    ours = dragoman.load(result.folder, precision="float32")
    words, settings, search = ours.tokenizer, ours.config.model, ours.config.search
    assert (result.difference < 1e-5, ours.config.langs) == (True, ("en", "en") if layout == "en" else None)
    prefix, languages = words.task(translates=False, timed=False), list(words.languages.values())
    source = Source(whisper_frames(syllables(1), settings.mel_bands, 75), 12, prefix=prefix, languages=tuple(languages))
    [[output]] = ours.engine.search([source], Greedy(generation=search))

    features = torch.tensor(whisper_frames(syllables(1), settings.mel_bands, 100).values).float()
    inputs = torch.tensor([[words.order[token] for token in (BOS, *output.ids)]])
    with torch.no_grad():
        logits = original(features.view(1, -1, settings.mel_bands).mT, decoder_input_ids=inputs).logits[
            0, :, words.order
        ]
    forced = [languages[logits[0, languages].argmax()]] if languages else []
    assert output.detection.no_speech == pytest.approx(logits[0].softmax(0)[words.no_speech].item(), rel=1e-3)
    logits[:, search.banned] = -torch.inf
    assert list(output.ids) == [*forced, *prefix, *logits[len(forced) + len(prefix) : -1].argmax(1).tolist()]


@given(st.integers(0, 2**32), st.floats(-4, 2))
def test_timestamps_follow_the_rules_of_transformers(seed, liking):
    first, size, random = 10, 90, torch.Generator().manual_seed(seed)
    stated = SimpleNamespace(no_timestamps_token_id=first - 1, eos_token_id=first - 2, bos_token_id=first - 2)
    stated.max_initial_timestamp_index = LATEST_START
    theirs = transformers.WhisperTimeStampLogitsProcessor(stated, begin_index=1)
    swap = [first - 2 if token == EOS else EOS if token == first - 2 else token for token in range(size)]
    history = torch.tensor([[BOS]])
    while history[0, -1] != EOS and history.shape[1] < 12:
        scores = 3 * torch.randn(1, size, generator=random) + liking * (torch.arange(size) >= first)
        scores[0, first - 1] = -torch.inf
        wanted = theirs(torch.tensor(swap)[history], scores[:, swap])[:, swap]
        shape_transcripts(scores, history, [Source((), 20)], [0], GenerationConfig(first_timestamp=first))
        assert scores.equal(wanted)
        history = torch.cat([history, scores.argmax(1, keepdim=True)], 1)


def test_the_torch_engine_scores_a_short_recording_in_a_whole_window(model):
    translator, target = dragoman.load(model, engine="torch"), [5, 6, EOS]
    frames = window_frames(syllables(0.3), settings := translator.config.model)
    whole = frames.padded(settings.longest_source)
    assert len(frames) < len(whole)
    assert translator.engine.score([frames], [target]) == translator.engine.score([whole], [target])


def test_its_description_lists_its_languages(model):
    assert describe_model(model)["languages"] == {"en": "<|en|>", "de": "<|de|>", "jv": "<|jw|>"}


def test_a_model_that_was_tuned_for_one_language_keeps_it(tmp_path):
    folder = imported(tmp_path, generation={"language": "german", "task": "translate"})[1].folder
    assert read_config(folder).langs == ("de", "en")


def test_what_whisper_cannot_do_is_refused(model, tmp_path):
    theirs = model.with_name("theirs")
    with pytest.raises(DragomanError, match="no --prefix"):
        dragoman.import_model(theirs, out=tmp_path / "a", prefix="x")
    with pytest.raises(DragomanError, match="not de for en"):
        dragoman.import_model(theirs, out=tmp_path / "a", langs=("en", "de"))
    with pytest.raises(DragomanError, match="Leave out the recording"):
        dragoman.inspect(model, "talk.wav")
    save_whisper(tmp_path / "odd")
    (tmp_path / "odd" / "preprocessor_config.json").write_text(json.dumps({"hop_length": 320}))
    with pytest.raises(DragomanError, match="another hop_length"):
        dragoman.import_model(tmp_path / "odd", out=tmp_path / "a")


@given(st.lists(st.tuples(st.integers(26, 100), st.integers(1, 25)), min_size=1, max_size=9), st.integers(0, 99))
def test_packing_keeps_every_word_in_order_and_times_in_their_window(model, pairs, seed):
    words, settings = tokenizer(positions=100), read_config(model).model
    texts = [[10 + number] * count for number, (_, count) in enumerate(pairs)]
    lengths = [length for length, _ in pairs]
    source = Sequences.of(np.ones((sum(lengths), 160), np.float32), lengths)
    target = Sequences.from_inputs([[*text, EOS] for text in texts])
    frames, labels = WindowPacking(settings, words, ("de", "en"), 0.1, 100)(source, target, np.random.default_rng(seed))
    assert {*frames.lengths} == {100}
    assert labels.lengths.max() <= settings.max_positions
    assert [token for token in labels.values if EOS < token < 100] == [token for text in texts for token in text]
    for row in (labels[number].tolist() for number in range(len(labels))):
        if row == [words.no_speech, EOS]:
            continue
        times = [token - words.first_timestamp for token in row if token >= words.first_timestamp]
        assert words.pieces(row[:2]) == ["<|de|>", "<|translate|>"]
        assert (words.no_timestamps in row) == (not times)
        assert times == sorted(times)
        assert max(times, default=0) <= 100


def test_a_few_windows_have_only_a_noise_and_teach_the_token_for_no_speech(model):
    words, count = tokenizer(positions=100), 300
    source = Sequences.of(np.ones((99 * count, 160), np.float32), [99] * count)
    packing = WindowPacking(read_config(model).model, words, ("de", "de"), 0, 1)
    frames, labels = packing(source, Sequences.from_inputs([[10, EOS]] * count), np.random.default_rng(0))
    assert 0 < len(labels) - count < count / 5
    for number in range(count, len(labels)):
        assert labels[number].tolist() == [words.no_speech, EOS]
        assert 1 < np.ptp(frames[number]) < 2.01  # a sound, within Whisper's range of 80 dB


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("clips"), []
    for number in range(150):
        word, pitch = [("low", 300), ("high", 2400)][number % 2]
        soundfile.write(folder / f"{number}.wav", syllables(0.3 + number / 500, pitch=pitch), RATE)
        rows.append(f"{number}.wav\t{word}\n")
    (folder / "list.tsv").write_text("".join(rows))
    return folder / "list.tsv"


@pytest.mark.slow
def test_fine_tuning_teaches_words_in_a_language_that_the_model_lacks(model, corpus, tmp_path):
    recipe = {
        "learning_rate": 0.02,
        "freeze_embeddings": False,
        "validations": 1,
        "spec_augment": 0,
        "join_recordings": 1,
    }
    recipe |= {"batch_tokens": 150, "softmax_samples": 0, "softmax_rivals": 0}
    dragoman.train(
        corpus, out=tmp_path, from_model=model, langs=("hch", "hch"), steps=300, settings=recipe, quiet=True, threads=1
    )
    tuned, before = dragoman.load(tmp_path), read_config(model).search
    clips = [corpus.with_name(f"{number}.wav") for number in (0, 1)]
    low, high = ([pair.log_probability for pair in tuned.score(clips, [word] * 2)] for word in ("low", "high"))
    assert (low[0] > high[0], high[1] > low[1]) == (True, True)
    assert [each.language for each in tuned.stream(clips)] == ["hch", "hch"]
    assert dataclasses.replace(tuned.config.search, banned=before.banned) == before


@pytest.mark.slow
def test_a_small_corpus_moves_the_model_halfway_and_a_resumed_run_is_the_same(model, corpus, tmp_path):
    options = {"from_model": model, "langs": ("de", "de"), "steps": 6, "threads": 1, "quiet": True}
    dragoman.train(corpus, out=tmp_path / "whole", **options)
    last = records(tmp_path / "whole")[-1]
    assert last["change_kept"] == 0.5
    with pytest.MonkeyPatch.context() as patch:
        at_step(patch, 3, lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            dragoman.train(corpus, out=tmp_path / "broken", **options)
    dragoman.train(corpus, out=tmp_path / "broken", resume=True, threads=1, quiet=True)
    assert records(tmp_path / "broken")[-1]["dev_loss"] == last["dev_loss"]
