import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import dragoman
from dragoman import DragomanError
from dragoman.cli.app import app
from dragoman.storage.provenance import history, inherited_record, today
from tests.support.pretrained import save_pretrained
from tests.support.runs import corpus, no_pictures, train  # noqa: F401

# ruff: noqa: F811

DATA = Path(__file__).parents[1] / "data"


def info(folder):
    """The rows by their labels, and the JSON."""
    text, record = (
        CliRunner().invoke(app, ["info", str(folder), *flags], catch_exceptions=False).output
        for flags in ([], ["--json"])
    )
    return {line[:11].strip(): line[11:] for line in text.splitlines()}, json.loads(record)


def edit_config(folder, **changes):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_trained_model_tells_its_data_date_and_scores_but_no_path(corpus, capsys):
    out = Path("new")
    result = train(corpus, out, {"clean": False}, langs=("en", "de"))
    rows, record = info(out)
    assert f"{record['parameters']:,} parameters." in capsys.readouterr().err
    assert (rows["Languages"], rows["Data"]) == ("English (en) to German (de)", "570 pairs from pairs.tsv")
    assert (rows["Date"], rows["Licence"], rows["Origin"]) == (today(), "not recorded", "trained from scratch")
    assert record["history"][0]["scores"] == {"bleu": result.dev_bleu, "chrf": result.dev_chrf}
    assert rows["Scores"].endswith("on 30 dev pairs")
    assert str(corpus.parent) not in (out / "config.json").read_text()


@pytest.mark.parametrize(
    ("name", "label", "text"),
    [
        ("model-v1", "Origin", "not recorded"),
        ("model-v2-speech", "Task", "speech to text, at 8,000 Hz"),
        ("run-v1-rnn", "Shape", "RNN"),
        ("run-v1-transformer", "Model", "(format 1)"),
        ("run-v2-marian", "Base", "imported from theirs"),
        ("run-v2-t5", "Scores", "before fine-tuning, BLEU 0.0, chrF 1.4"),
        ("run-v3-monolingual", "Languages", "not recorded"),
        ("run-v4-anchored", "Training", "the weights are the base's"),
    ],
)
def test_an_old_model_tells_what_it_recorded(name, label, text):
    rows, record = info(DATA / name)
    assert text in rows[label]
    assert (rows["Date"], rows["Licence"], record["history"][0]["date"]) == ("not recorded", "not recorded", None)


def test_a_custom_model_is_described_without_its_function():
    edit_config("model", custom=True)
    assert info("model")[0]["Shape"].startswith("custom")


def test_weights_that_are_cut_short_are_refused():
    Path("model/model.safetensors").write_bytes(Path("model/model.safetensors").read_bytes()[:-9])
    with pytest.raises(DragomanError, match="cut short"):
        info("model")


KEYS = ["name", "date", "license", "license_link", "imported_from", "revision", "base_model", "datasets", "corpus"]
KEYS += ["pairs", "monolingual", "dev_pairs", "budget", "result", "before", "step", "dev_bleu", "started_from"]
VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "mit", "a\n\x1b[2J\ud800"])
RECORDS = st.dictionaries(
    st.sampled_from(KEYS),
    st.recursive(VALUES, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS), inner), max_leaves=6),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(RECORDS)
def test_a_record_may_hold_anything(record):
    edit_config("model", training=record)
    rows, _ = info("model")
    assert "\x1b" not in "".join(rows.values())
    assert rows["Licence"]


def test_the_origin_outlasts_any_number_of_fine_tunings_and_the_record_stays_small():
    record = {"imported_from": "a/b", "license": "mit", "date": "2024-03-04"}
    for generation in range(30):
        record = {"pairs": generation, "started_from": inherited_record(f"model-{generation}", record)}
    assert [each.get("name") for each in history(record)] == [None, "model-29", "model-28", "model-0"]
    assert history(record)[-1] == {"name": "model-0", "imported_from": "a/b", "license": "mit"}


@pytest.mark.slow
def test_an_imported_models_card_is_recorded_and_carried_through_fine_tuning(corpus):
    save_pretrained("t5", Path("theirs"))
    cards = {
        "---\nlicense: [\n---\n": "not recorded",
        "# No header\n": "not recorded",
        "---\nlicense: other\nlicense_name: own\nlicense_link: LICENSE.md\n---\n": "own (LICENSE.md)",
        "\ufeff---\r\nlicense: cc-by-4.0\r\nbase_model: a/b\r\ndatasets:\r\n- opus\r\n- 3\r\n---\r\n": "cc-by-4.0",
    }
    for card, licence in cards.items():
        Path("theirs/README.md").write_text(card, "utf-8", newline="")
        shutil.rmtree("imported", ignore_errors=True)
        dragoman.import_model("theirs", out="imported")
        rows, _ = info("imported")
        assert rows["Licence"] == licence
    assert (rows["Origin"], rows["Data"]) == ("imported from theirs, which is based on a/b", "opus (by its model card)")
    assert rows["Date"] == f"{today()} (of the import)"
    dragoman.train(corpus, out="tuned", from_model="imported", steps=2, forget=True, threads=1)
    assert info("tuned")[0]["Licence"] == "not recorded; its base theirs has cc-by-4.0"
