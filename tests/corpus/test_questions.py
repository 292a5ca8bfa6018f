import gzip
import json
import random

import pytest

import dragoman
from dragoman.corpus import Corpus, questions, read_corpus
from dragoman.errors import DragomanError
from dragoman.text import lines
from dragoman.text.questions import Question
from dragoman.training.corpora import read_corpora
from tests.support.corpora import randomly_split

CONTEXT = "The ferry left\nMalmo\u0308 in 1912."
QAS = [
    {"question": "When? ", "answers": [{"text": 1912}, {"text": "in 1912"}, {"text": "1912"}]},
    {"question": "Why?", "answers": [], "is_impossible": True, "plausible_answers": [{"text": "ferry"}]},
]
NESTED = {"version": "v2.0", "data": [{"title": "Ferry", "paragraphs": [{"qas": QAS, "context": CONTEXT}]}]}
FLAT = [
    {"id": "a", "title": "Ferry", "context": CONTEXT, "question": "When?", "answers": {"text": ["1912", "in 1912"]}},
    {"id": "b", "title": "Ferry", "context": CONTEXT, "question": "Why?", "answers": {"text": []}},
]
JSON_LINES = "\r\n\r\n".join(map(json.dumps, FLAT))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.json", json.dumps(NESTED).encode()),
        ("a.JSON", json.dumps(NESTED, indent=2, ensure_ascii=False).encode("utf-16")),
        ("a.json.gz", gzip.compress(json.dumps({"data": FLAT}).encode())),
        ("a.json", json.dumps(FLAT).encode()),
        ("a.jsonl", JSON_LINES.encode("utf-8-sig")),
    ],
    ids=["squad", "utf-16", "data", "array", "lines"],
)
def test_every_layout_gives_the_same_questions(tmp_path, monkeypatch, name, data):
    monkeypatch.setattr(lines, "MAX_LINE", 50)  # SQuAD's training set is one line, and longer than any other may be
    (tmp_path / name).write_bytes(data)
    corpus = read_corpus(tmp_path / name)
    assert corpus.sources == ["The ferry left Malmö in 1912. When?", "The ferry left Malmö in 1912. Why?"]
    assert corpus.targets == ["1912", "unanswerable"]
    assert [(each.article, each.answers) for each in corpus.questions] == [
        ("Ferry", ("1912", "in 1912")),
        ("Ferry", ()),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"question": "Why?", ', "", "question 2: the field 'question' is missing"),
        ('"Why?"', '" "', "question 2: the field 'question' is blank"),
        ('"Why?"', '["Why?"]', "question 2: the field 'question' is not a string"),
        ('"Why?"', '"\\ud83d"', "half a character"),
        (', "answers": {"text": []}', "", "question 2: the field 'answers' is missing"),
        ('{"text": []}', '"none"', "'answers' is not a list"),
        ("[]}}", "[]}", "line 3, is not JSON"),
        pytest.param("[]}}", "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, old, new, message):
    (tmp_path / "a.jsonl").write_text(JSON_LINES.replace(old, new), newline="")
    with pytest.raises(DragomanError, match=message):
        read_corpus(tmp_path / "a.jsonl")


def test_a_paragraph_counts_towards_the_limit_once_for_each_question(tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "MAX_CHARACTERS", 60)
    (tmp_path / "a.json").write_text(json.dumps(NESTED))
    with pytest.raises(DragomanError, match="over 60 characters"):
        read_corpus(tmp_path / "a.json")


def test_columns_make_a_table_of_the_records_and_a_folder_takes_none_for_pairs(tmp_path):
    (tmp_path / "a.jsonl").write_text(JSON_LINES)
    corpus = read_corpus(tmp_path / "a.jsonl", columns="context,question")
    assert (corpus.targets, corpus.questions) == (["When?", "Why?"], [])
    with pytest.raises(DragomanError, match="holds questions"):
        read_corpus(tmp_path)


def made_up(articles, paragraphs, draw, titled=True):
    sources = [
        Question(f"Paragraph {a} {p}.", f"Question {q}?", ["yes"], f"Article {a}" * titled)
        for a in range(articles)
        for p in range(paragraphs)
        for q in range(draw.randint(1, 8))
    ]
    draw.shuffle(sources)
    return Corpus(sources, ["yes"] * len(sources))


@pytest.mark.parametrize(
    ("articles", "paragraphs", "titled", "apart"),
    [(30, 4, True, "article"), (2, 60, True, "paragraph"), (30, 4, False, "paragraph")],
)
def test_a_held_out_part_shares_no_article_or_else_no_paragraph(articles, paragraphs, titled, apart):
    for seed in range(20):
        corpus = made_up(articles, paragraphs, random.Random(seed), titled)
        train, dev = randomly_split(corpus, seed, fewest=40)
        assert 40 <= len(dev) <= len(corpus) / 5
        assert sorted(train.sources + dev.sources) == sorted(corpus.sources)
        assert {getattr(each, apart) for each in train.sources}.isdisjoint(getattr(each, apart) for each in dev.sources)


def test_a_paragraph_under_two_titles_goes_to_one_side():
    sources = [
        Question(spell(f"Text {n}."), "Who?", [], f"{n} {spell}") for n in range(50) for spell in (str, str.upper)
    ]
    train, dev = randomly_split(Corpus(sources, ["yes"] * 100), seed=0)
    assert dev.sources
    assert set(map(str.lower, train.sources)).isdisjoint(map(str.lower, dev.sources))


def test_one_paragraph_cannot_give_a_dev_set():
    corpus = Corpus([Question("Text.", f"Question {n}?") for n in range(100)], ["yes"] * 100)
    assert list(map(len, randomly_split(corpus, seed=0))) == [100, 0]
    with pytest.raises(DragomanError, match="too few paragraphs"):
        randomly_split(corpus, seed=0, fewest=40)


def test_a_dev_set_about_the_same_paragraphs_is_noted_and_one_of_another_kind_refused(tmp_path):
    for name, text in (("a.json", json.dumps(FLAT[0])), ("b.json", json.dumps(FLAT[1])), ("c.tsv", "Who?\tHe.")):
        (tmp_path / name).write_text(text)
    _, dev = read_corpora(tmp_path / "a.json", None, tmp_path / "b.json", None, None, None)
    assert "has 1 paragraph of this dev set" in dev.summary()
    with pytest.raises(DragomanError, match="only one is in SQuAD's layout"):
        read_corpora(tmp_path / "a.json", None, tmp_path / "c.tsv", None, None, None)


@pytest.mark.slow
def test_training_on_questions_makes_a_reader_and_reports_its_f1(tmp_path):
    records = [{"context": f"Kite {n} is red.", "question": "How?", "answers": ["Red", "red one"]} for n in range(60)]
    (tmp_path / "a.json").write_text(json.dumps(records))
    (tmp_path / "b.json").write_text(
        json.dumps({"context": "Kite.", "question": "How?", "answers": ["big", "red one"]})
    )
    shape = {"d_model": 16, "d_ff": 16, "heads": 2, "encoder_layers": 1, "decoder_layers": 1, "warmup_steps": 1}
    result = dragoman.train(
        tmp_path / "a.json", dev=tmp_path / "b.json", out=tmp_path / "model", steps=60, settings=shape, quiet=True
    )
    assert result.dev_f1 == 66.67
    assert dragoman.evaluate(result.folder, tmp_path / "a.json").exact_match == 100
