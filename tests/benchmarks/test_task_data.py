import io
import json
import tarfile

import numpy as np
import pytest

from benchmarks import task_data
from dragoman.corpus import read_corpus


def rows(path):
    return [tuple(line.split("\t")) for line in path.read_text("utf-8").splitlines()]


def test_a_question_gets_its_own_story_so_far_and_no_story_is_in_two_splits(tmp_path):
    story = "1 Fox{0} ran.\n2 Who ran? \tfox\t1\n3 Owl{0} flew.\n4 Who flew?\towl\t3\n"
    for task, title in task_data.BABI_TASKS.items():
        (tmp_path / f"{task}_{title}_train.txt").write_text("".join(map(story.format, range(10))))
        (tmp_path / f"{task}_{title}_test.txt").write_text(story.format(99))
    task_data.main(["babi", str(tmp_path), str(tmp_path / "out")])
    train, dev, test = (rows(tmp_path / "out" / f"qa2-{split}.tsv") for split in task_data.SPLITS)
    assert test == [("Fox99 ran. Who ran?", "fox"), ("Fox99 ran. Owl99 flew. Who flew?", "owl")]
    assert (len(train), len(dev)) == (18, 2)
    assert not {source.split()[0] for source, _ in train} & {source.split()[0] for source, _ in dev}


def test_an_abstract_with_breaks_and_quotes_is_one_pair_with_its_first_summary(tmp_path):
    paper = {"source": ['"Kites" fly\nhigh.', " Boats\tsail.\u2028"], "target": ["Things move.", "Another view."]}
    (tmp_path / "scitldr").mkdir()
    for split in task_data.SPLITS:
        (tmp_path / "scitldr" / f"{split}.jsonl").write_text(json.dumps(paper) + "\n")
    task_data.main(["scitldr", str(tmp_path), str(tmp_path / "out")])
    corpus = read_corpus(tmp_path / "out" / "test.tsv", None)
    assert (*corpus.sources, *corpus.targets) == ('"Kites" fly high. Boats sail.', "Things move.")


def test_a_string_says_its_text_in_one_voice_from_its_own_split(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    # A recording is one sample, whose value tells the speaker, the take and the digit.
    with tarfile.open(tmp_path / "recordings.tar.gz", "w:gz") as archive:
        for speaker, take, digit in np.ndindex(2, 8, 3):
            sound = io.BytesIO()
            soundfile.write(sound, np.array([100 * (speaker + 1) + 10 * take + digit], np.int16), 100, format="WAV")
            member = tarfile.TarInfo(f"recordings/{digit}_{'ab'[speaker]}_{take}.wav")
            member.size = len(sound.getvalue())
            archive.addfile(member, io.BytesIO(sound.getvalue()))
    out, again = tmp_path / "out", tmp_path / "again"
    for folder in (out, again):
        task_data.main(["speech", str(tmp_path), str(folder)])
    assert rows(out / "test-strings.tsv") == rows(again / "test-strings.tsv")
    for split, takes in (("train", {7}), ("dev", {5, 6}), ("test", {0, 1, 2, 3, 4})):
        heard = set()
        for listing in out.glob(f"{split}*.tsv"):
            for path, text in rows(listing):
                samples, _ = soundfile.read(out / path, dtype="int16")
                spoken = samples[samples > 0]
                assert [task_data.DIGITS[value % 10] for value in spoken] == text.split()
                assert len(set(spoken // 100)) == 1
                assert len(spoken) in (range(3, 8) if "strings" in listing.name else [1])
                assert len(samples) - len(spoken) <= 20 * (len(spoken) - 1)
                heard.update(spoken // 10 % 10)
        assert heard == takes


def test_missing_data_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        task_data.main(["g2p", str(tmp_path), str(tmp_path / "out")])
    assert "eng_us_train.tsv" in capsys.readouterr().err


def test_xquad_is_split_by_article(tmp_path):
    qas = [{"question": "Who?", "answers": [{"text": "He"}]}]
    articles = [{"title": str(n), "paragraphs": [{"context": f"Text {n}.", "qas": qas}]} for n in range(6)]
    (tmp_path / "xquad.en.json").write_text(json.dumps({"data": articles}))
    task_data.main(["xquad", str(tmp_path), str(tmp_path / "out")])
    parts = (read_corpus(tmp_path / "out" / name).questions for name in ("dev.json", "test.json"))
    assert ["".join(question.article for question in part) for part in parts] == ["04", "1235"]
