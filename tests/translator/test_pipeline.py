"""The guarantees of the pipeline, with engines that behave, and engines that misbehave on purpose."""

import random
import re
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman import DragomanError
from dragoman.text.alphabet import Alphabet
from dragoman.text.bpe import PLACEHOLDER_PIECES
from dragoman.text.passage import InlineTag, plain
from dragoman.translator.streaming import LINES
from tests.support.scripted import KNOWS_ALL, backwards, model, word_for_word


def babble(text):
    draw = random.Random(text)
    junk = [
        *PLACEHOLDER_PIECES,
        "%d",
        "{user}",
        "<b>",
        "</a>",
        "<unk>",
        "⁇",
        "\ufffd",
        "7",
        ",",
        "ein",
        "ein",
        "Tor",
        "\n",
    ]
    return "".join(draw.choice(junk) + draw.choice(["", " "]) for _ in range(draw.randrange(12)))


RULES = {
    "word for word": word_for_word,
    "backwards": backwards,
    "silent": lambda text: "",
    "one word": lambda text: "Tor",
    "twice": lambda text: f"{word_for_word(text)} und {text}",
    "endless": lambda text: "rot " * 999,
    "babble": babble,
}
every_engine = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
with_and_without_placeholders = pytest.mark.parametrize("placeholders", [True, False])


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("The tap drips. Dr. Oak is out. Who calls?", ["The tap drips.", "Dr. Oak is out.", "Who calls?"]),
        ('"Stop it. Dr. Oak is out." We go.', ["Stop it.", "Dr. Oak is out.", "We go."]),
        ("雨だ。帰ろう。", ["雨だ。", "帰ろう。"]),
        ("We won. 🏳️‍🌈 Dinner is at six.", ["We won.", "Dinner is at six."]),
        ("<p>The ferry\n\tleaves <i>at</i> noon.</p>", ["The ferry leaves at noon."]),
        ("<li>one</li><li>two<br>three</li>", ["one", "two", "three"]),
        ("### Setup\n- press **start**", ["Setup", "press start"]),
        ("1. Open it\tand wait", ["Open it", "and wait"]),
        ("Open {file}. Then wait.", [f"Open {PLACEHOLDER_PIECES[0]}.", "Then wait."]),
        ("I love🌈you, a lot 🌈!", ["I love you, a lot!"]),
        ("It’s\u00a0“odd”", ['It\'s "odd"']),
        ("THE BRIDGE IS CLOSED", ["The bridge is closed"]),
        ("42 %s 🌈 https://example.org", []),
    ],
)
def test_the_model_reads_plain_sentences_and_an_echo_changes_nothing(text, sentences):
    echo = model(str)
    assert echo.translate(text) == text
    assert echo.engine.read == sentences


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("  a dog.  a door. ", "  ein Hund.  ein Tor. "),
        ("hi\n\n  \nbye\n", "hi\n\n\nbye\n"),
        ("A RED DOG", "EIN ROT HUND"),
        ("a <b>dog runs. a</b> door", "ein <b>Hund rennt. ein</b> Tor"),
        ("a dog 🌈 runs to {x}, `the door`", "ein Hund 🌈 rennt to {x}, `the door`"),
        ("a dog (see www.example.org/a_(dog)).", "ein Hund (see www.example.org/a_(dog))."),
    ],
)
@with_and_without_placeholders
def test_form_is_kept(text, wanted, placeholders):
    assert model(word_for_word, placeholders).translate(text) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('<p>a <a href="/x"><b>green</b></a> door</p>', '<p>Tor <a href="/x"><b>grün</b></a> ein</p>'),
        ("<i>the red</i> dog <b>runs</b>", "<b>rennt</b> Hund <i>rot das</i>"),
        ("<b>a {x}</b> dog %s", "%s Hund <b>{x} ein</b>"),
        ("the <u>red <b>dog</b></u> runs", "rennt <u><b>Hund</b> rot</u> das"),
    ],
)
def test_markup_follows_its_words(text, wanted):
    assert model(backwards).translate(text) == wanted


@pytest.mark.parametrize("pair", ["%1$s|%2$s", "{0}|{1}"])
def test_placeholders_that_enclose_words_stay_tight_around_them(pair):
    spacious = model(lambda text: " ".join(re.findall(r"\w+|\S", word_for_word(text))))
    assert spacious.translate(f"the {pair} runs".replace("|", "red dog")) == f"das {pair} rennt".replace(
        "|", "rot Hund"
    )


def test_sentences_get_the_spaces_of_their_new_script():
    assert model(lambda text: "Tor.").translate("雨だ。帰ろう。") == "Tor. Tor."
    assert model(lambda text: "雨だ。").translate("A dog. A door.") == "雨だ。雨だ。"


def test_a_sentence_that_gets_no_translation_stays_and_is_flagged():
    results = model(lambda text: "" if "door" in text else word_for_word(text)).hypotheses(["a dog. A door.", "a door"])
    assert [result.text for result in results] == ["ein Hund. A door.", "a door"]
    assert [result.hypotheses[0].warnings for result in results] == [("untranslated",)] * 2


def test_a_careless_model_neither_glues_a_term_on_nor_leaves_gaps():
    careless = model(lambda text: f"das    Tor{PLACEHOLDER_PIECES[0]}rennt")
    assert careless.translate("a ძაღლი runs", glossary={"ძაღლი": "Köter"}) == "das Tor Köter rennt"


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Anna Runs Over The Green Bridge", "Anna runs Over The green bridge"),
        ("Green Door For Anna", "green door For Anna"),
        ("Anna Runs Over The Green Bridge.", None),
        ("Anna crosses The Green Bridge", None),
        ("The Anna Of Bert", None),
    ],
)
def test_a_headline_is_read_without_the_capitals_that_break_known_words_up(text, read):
    echo = model(lambda text: text)
    assert (echo.translate(text)[0], echo.engine.read) == (text[0], [read or text])


def test_a_model_without_capitals_reads_small_letters():
    small = model(lambda text: word_for_word(text).lower(), capitals=False)
    assert (small.translate("The Dog runs"), small.engine.read) == ("Das hund rennt", ["the dog runs"])


SPANS = [
    *["https://example.org/red/house?a=1&b=2", "anna@example.org", "ძაღლი", "🏳️‍🌈", "👍🏽", "🇩🇪", "1️⃣", "`a dog`"],
    *["{user}", "%d", "%2$s", "%(n).2f", "{{ name }}", "${x}", "{n, number, {a} {b}}"],
    *["ZX9000071", "7,441.05", "notes.txt", "/usr/bin/dog", "snake_case", "@anna"],
]


@every_engine
@with_and_without_placeholders
def test_each_protected_span_comes_back_exactly_once(rule, placeholders):
    texts = [f"The dog {span} runs to a door." for span in SPANS] + ["A " + " dog ".join(SPANS) + " runs"]
    *singles, crowded = model(rule, placeholders).translate(texts)
    for span, single in zip(SPANS, singles, strict=True):
        # What the model may read, it may also say twice.
        most = 2 if rule is RULES["twice"] and span in SPANS[-6:] else 1
        assert 1 <= single.count(span) <= most, single
        assert 1 <= crowded.count(span) <= most, crowded
    assert not re.search("[\0-\x1f\ufffd⁇]|<unk>", "".join([*singles, crowded]))


WORDS = st.sampled_from(
    ["a ", "green ", "door", ". ", " The dog", " ", "\n", "%s ", " 🌈", "雨", "ძ", ", ", "<b>", "</b>"]
)
TREES = st.recursive(WORDS | st.sampled_from([("word",), ("point",)]), lambda inner: st.lists(inner, max_size=6))


def passage_of(tree):
    if isinstance(tree, list):
        return [InlineTag("open"), *(part for child in tree for part in passage_of(child)), InlineTag("close")]
    return [tree if isinstance(tree, str) else InlineTag(tree[0])]


def family(passage):
    """Each tag with the open that it lies in, or that it closes; and the points of each open in their order."""
    parents, points, opens = Counter(), {}, [None]
    for tag in (part for part in passage if isinstance(part, InlineTag)):
        parents[tag, opens.pop() if tag.kind == "close" else opens[-1]] += 1
        if tag.kind == "point":
            points.setdefault(opens[-1], []).append(tag)
        opens += [tag] * (tag.kind == "open")
    return parents, points


@every_engine
@with_and_without_placeholders
@settings(max_examples=60)
@given(st.lists(TREES, max_size=8))
def test_inline_tags_survive_and_nest_whatever_the_model_writes(rule, placeholders, trees):
    passage = [part for tree in trees for part in passage_of(tree)]
    [translation] = model(rule, placeholders).translate_passages([passage], glossary={"green": "smaragd"})
    assert family(translation) == family(passage)
    for span in ("%s", "🌈", "ძ", "\n"):
        assert plain(translation).count(span) == plain(passage).count(span)


@every_engine
@given(st.lists(st.sampled_from(["<b>", "</b>", '<a href="x">', "</a>", "<br/>", "a ", "dog ", "runs. "]), max_size=14))
def test_typed_tags_come_back_even_if_they_do_not_nest(rule, parts):
    text = "<p>" + "".join(parts) + "a door</p>"
    tags = [Counter(re.findall("<[^<>]*>", each)) for each in (text, model(rule).translate(text))]
    assert tags[0] == tags[1]


@given(st.text(max_size=40) | st.text(st.sampled_from("aB1 .%{}<>/*`\\\n\t\0\x10\u0301\u00ad雨。ძ🌈-_@"), max_size=25))
@settings(max_examples=300)
def test_any_text_is_survived(text):
    [result] = model(backwards).hypotheses([text], details=True)
    assert result.text.count("\n") == text.count("\n")
    for segment in result.segments:
        assert all(source < len(segment.source_words) for source, _ in segment.alignment)


@given(st.lists(st.sampled_from(["a", "A", "dog", " a", " dog", *" ,'-?()&雨"]), min_size=1, max_size=12).map("".join))
@settings(max_examples=200)
@pytest.mark.parametrize("rule", [backwards, babble, RULES["twice"]])
def test_the_stages_that_a_plain_sentence_skips_would_change_nothing(rule, text):
    [quick], [slow] = (model(rule).hypotheses([text], details=details) for details in (False, True))
    assert quick.hypotheses == slow.hypotheses


@with_and_without_placeholders
def test_a_long_number_may_change_its_separators_but_not_its_digits(placeholders):
    local = model(lambda text: word_for_word(text).translate({44: ".", 46: ","}), placeholders)
    assert local.translate("a 7,441.05 dog") == "ein 7.441,05 Hund"
    wrong = model(lambda text: word_for_word(text).replace("441", "414"), placeholders)
    assert wrong.translate("a 7,441.05 dog") == "ein 7,441.05 Hund"


def test_a_line_that_is_too_long_is_cut_and_its_neighbours_are_unharmed():
    long = "<b>" + "dog " * 6000 + "</b>"
    results = model(word_for_word).hypotheses(["a door", long, "a dog"])
    assert [result.text for result in results] == ["ein Tor", long.replace("dog", "Hund"), "ein Hund"]
    assert [result.split for result in results] == [False, True, False]


@pytest.mark.parametrize(
    "unit", ["<b>a ", "{", "<a ", "%", "a@", "`a", "*a ", "a.", "a_", "http://", "1,", "- ", "ძ a "]
)
def test_a_flood_of_half_finished_markup_is_survived(unit):
    text = "a dog " + unit * 3000 + "</b>" * 3000
    assert model(word_for_word).translate(text).count("</b>") == 3000


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("the red door runs", "rennt Purpurpforte das"),
        ("a door runs", "rennt Pforte ein"),
        ("the <b>door</b> runs", "rennt <b>Pforte</b> das"),
        ("the <b>red</b> door runs", "rennt <b>Purpurpforte</b> das"),
        ("the red <b>door runs</b>", "<b>rennt Purpurpforte</b> das"),
        ("a dog runs", "rennt Hund ein"),
        ("Door", "Pforte"),
        ("a doorway", "doorway ein"),
        ("a ძაღლი runs", "rennt Köter ein"),
        ("the US runs us", "us rennt USA das"),
        ("a https://example.org/door", "https://example.org/door ein"),
    ],
)
@with_and_without_placeholders
def test_terms_stand_where_their_words_would(text, wanted, placeholders):
    terms = {"door": "Pforte", "red door": "Purpurpforte", "dog": "Hund", "ძაღლი": "Köter", "US": "USA"}
    translation = model(backwards, placeholders).translate(text, glossary=terms)
    if placeholders or (text.isascii() and "//" not in text):
        assert translation == wanted
    else:  # what the model cannot be shown at all is placed between its neighbours, as well as may be
        assert sorted(translation.split()) == sorted(wanted.split())


@every_engine
@with_and_without_placeholders
def test_terms_appear_whatever_the_model_writes_and_other_lines_do_not_change(rule, placeholders):
    translator, texts = (
        model(rule, placeholders),
        ["A door and a red door. The Door!", "a green dog", "A dog. {x} runs"],
    )
    with_terms = translator.translate(texts, glossary=[("door", "Pforte"), ("red", "ŋ & <x>")])
    assert (with_terms[0].count("Pforte"), with_terms[0].count("ŋ & <x>")) == (3, 1)
    assert with_terms[1:] == translator.translate(texts)[1:]


@pytest.mark.parametrize("glossary", [7, [("a",)], {"a": " "}, {"a": None}, {"a": "b" * 501}, ["ab"], "missing.csv"])
def test_a_bad_glossary_is_refused(glossary):
    with pytest.raises(DragomanError, match=r"glossary|missing\.csv"):
        model(str).translate("a dog", glossary=glossary)


@pytest.mark.parametrize(("task", "keywords"), [("other", {}), ("translation", {"verbatim": True})])
def test_verbatim_and_other_tasks_skip_it_all(task, keywords):
    translator, text = model(lambda text: "rot rot rot rot", task=task), "A <b>DOG</b>. {x} 🌈 ძ"
    assert (translator.translate(text, **keywords), translator.engine.read) == ("rot rot rot rot", [text])
    with pytest.raises(DragomanError, match="glossary cannot work"):
        translator.translate(text, glossary={"a": "b"}, **keywords)


@pytest.mark.parametrize("verbatim", [False, True])
def test_details_align_the_words_of_each_segment(verbatim):
    [result] = model(backwards).hypotheses("a green door\nthe dog", details=True, verbatim=verbatim)
    first, second = result.segments
    assert (first.source_words, first.words) == (("a", "green", "door"), ("Tor", "grün", "ein"))
    assert (first.alignment, second.alignment) == (((0, 2), (1, 1), (2, 0)), ((0, 1), (1, 0)))
    assert first.confidence == pytest.approx(np.exp(-1 / 4), abs=1e-4)
    assert second.word_confidences == pytest.approx([np.exp(-0.1)] * 2, abs=1e-4)
    assert (second.source, second.text) == ("the dog", "Hund das")


@pytest.mark.parametrize("search", [{}, {"sample": True, "n_best": 2}])
def test_verbatim_details_come_from_one_trace_and_stay_with_their_texts(search):
    translator, texts = model(backwards), ["a green door\n\nthe dog", "", "the red door"]
    alone = [translator.hypotheses(text, details=True, verbatim=True, **search)[0] for text in texts]
    with mock.patch.object(translator.engine, "trace", wraps=translator.engine.trace) as trace:
        assert translator.hypotheses(texts, details=True, verbatim=True, **search) == alone
    assert trace.call_count == 1
    assert [len(result.segments) for result in alone] == [2, 0, 1]


@pytest.mark.parametrize(("task", "verbatim"), [("translation", False), ("translation", True), ("other", False)])
def test_a_text_file_is_translated_as_its_lines_are(tmp_path, task, verbatim):
    translator, lines = model(backwards, task=task), ["a green door. the dog", "the\rred dog"]
    (tmp_path / "in.txt").write_bytes("\r\n\n".join(lines).encode())
    translator.translate_file(tmp_path / "in.txt", tmp_path / "out.txt", verbatim=verbatim)
    assert (tmp_path / "out.txt").read_bytes().decode() == "\r\n\n".join(translator.translate(lines, verbatim=verbatim))


def test_a_line_of_a_file_that_is_too_long_for_another_task_is_quoted(tmp_path):
    (tmp_path / "in.txt").write_text("\na dog\n" + "red door " * 2000)
    with pytest.raises(DragomanError, match=r'^"red door red.*" is longer than'):
        model(str, task="other").translate_file(tmp_path / "in.txt", tmp_path / "out.txt")
    assert not (tmp_path / "out.txt").exists()


def test_a_text_that_is_too_long_for_another_task_is_numbered_across_windows():
    with pytest.raises(DragomanError, match=f"^Line {LINES + 2} is longer than"):
        model(str, task="other").translate([*[""] * (LINES + 1), "red door " * 2000])


@pytest.mark.parametrize(("text", "read"), [("a d\u0361og do\u200cor", ["a dog door"]), ("a door² b", ["a door b"])])
def test_a_mark_that_the_model_lacks_does_not_hide_its_word(text, read):
    echo = model(str)
    assert (echo.translate(text), echo.engine.read) == (text, read)


def test_turkish_keeps_its_percentages_and_its_dots():
    assert model(lambda text: "%50 ve %5", langs=("en", "tr")).translate("50 and 5 percent") == "%50 ve %5"
    assert model(lambda text: f"%2 Tor {PLACEHOLDER_PIECES[0]}").translate("a door %1") == "Tor %1"
    assert model(lambda text: "bir kapı", langs=("en", "tr-TR")).translate("A RED DOOR") == "BİR KAPI"
    turkish = Alphabet(KNOWS_ALL, "tr")
    assert [turkish.without_capitals(word, False) for word in ("BİR", "KAPI")] == ["bir", "kapı"]


@pytest.mark.parametrize("span", ["%s", "https://example.org/", "/usr/bin/x_y", "<img src='a'>"])
@with_and_without_placeholders
def test_a_span_keeps_the_spaces_around_it(span, placeholders):
    glues = model(lambda text: re.sub(f" ?({PLACEHOLDER_PIECES[0]}) ?", r"\1", word_for_word(text)), placeholders)
    assert glues.translate(f"a dog {span} runs") == f"ein Hund {span} rennt"


@pytest.mark.parametrize("text", ["a x1 dog {v} runs", "a {v} 500 dog", "a {v}.5 dog"])
def test_an_imported_models_placeholder_is_told_from_the_text(text):
    translator = model(word_for_word)
    translator._model.placeholders = ["X1", "X2"]
    assert translator.translate(text) == text.replace("a ", "ein ").replace("dog", "Hund").replace("runs", "rennt")


def test_a_term_does_not_match_within_a_name():
    text, terms = "fox fox.txt my_fox /fox/b @fox Node.js", {"fox": "Fuchs", "node.js": "Knoten"}
    assert model(str).translate(text, glossary=terms) == "Fuchs fox.txt my_fox /fox/b @fox Knoten"


def test_the_models_percent_sign_does_not_escape_a_placeholder():
    assert model(lambda text: f"5%{PLACEHOLDER_PIECES[0]}").translate("a dog %s") == "5% %s"
