import json
from pathlib import Path

import pytest
import safetensors

import dragoman
from dragoman.config.settings import ModelSettings, TrainingSettings
from dragoman.storage.migrations import migrate_checkpoint

DATA = Path(__file__).parents[1] / "data"


def test_a_folder_in_format_1_still_means_what_it_meant():
    """Users hold folders like this one. If this fails, mend the reader and leave the folder as it is."""
    model = dragoman.load(DATA / "model-v1", threads=1)
    assert model.translate(["red kite", "blue boat"]) == ["红风筝", "蓝船"]
    exact = dragoman.load(DATA / "model-v1", precision="float32")
    assert exact.score("kite boat red", "蓝风筝")[0].log_probability == pytest.approx(-5.085, abs=0.05)


@pytest.mark.parametrize("choice", [{}, {"precision": "float32"}, {"engine": "torch"}], ids=str)
def test_a_model_file_in_format_3_still_means_what_it_meant(choice):
    """It is model-v1, exported. If this fails, mend the reader and leave the file as it is."""
    model = dragoman.load(DATA / "model-v3.dragoman", threads=1, **choice)
    assert model.translate(["red kite", "blue boat"]) == ["红风筝", "蓝船"]
    assert model.score("kite boat red", "蓝风筝")[0].log_probability == pytest.approx(-5.085, abs=0.15)


@pytest.mark.parametrize("path", sorted(DATA.glob("run-*/checkpoint.safetensors")), ids=lambda path: path.parent.name)
def test_no_setting_of_a_stored_run_is_left_to_todays_default(path):
    with safetensors.safe_open(path, "numpy") as file:
        stored = json.loads(file.metadata()["state"])
    plan = migrate_checkpoint(stored)["plan"]
    for key, kind in (("model", ModelSettings), ("training", TrainingSettings)):
        assert plan[key].keys() == kind.__annotations__.keys()
        assert plan[key].items() >= stored["plan"][key].items()
    assert plan["training"]["precision"] == "auto"
