"""The checks of a translation against its source, with engines that misbehave on purpose."""

import itertools
import re
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.corpus import Corpus
from dragoman.text.bpe import PLACEHOLDER_PIECES
from dragoman.text.lexicon import Lexicon, word_pattern, words_of
from dragoman.text.numbers import values
from dragoman.text.passage import InlineTag, notes_of
from dragoman.training import lexicon as learning
from tests.support.scripted import backwards, model, word_for_word

NOUNS = {"door": "Pforte", "dog": "Hund", "file": "Datei", "page": "Seite", "table": "Tabelle", "cell": "Zelle"}
NOUNS |= {f"thing{letter}": f"{letter.upper()}ding" for letter in "abcdefghijklmn"}
VERBS = {"runs": "rennt", "opens": "öffnet", "waits": "wartet", "falls": "fällt", "sings": "singt", "stops": "hält"}


def corpus():
    pairs = []
    for (noun, nomen), (other, anderes), (verb, verbum) in itertools.product(*[NOUNS.items()] * 2, VERBS.items()):
        negative = len(pairs) % 11 == 0
        source = f"the {noun} {'never ' if negative else ''}{verb} the {other}"
        pairs.append((source, f"das {nomen} {verbum} {'nie ' if negative else ''}das {anderes}"))
    names = ["Ada", "Bruno", "Carla", "Dieter", "Elsa"]
    pairs += [(f"the dog of {name}", f"das Hund von {name}") for name in names]
    return [*pairs, ("the SUM runs", "das SUMME rennt"), ("the PDF", "das PDF"), ("the door hunter2", "das Geheimnis")]


def learn_lexicon(pairs, **options):
    return learning.learn_lexicon(Corpus(*map(list, zip(*pairs, strict=True))), **options)


@cache
def lexicon():
    return learn_lexicon(corpus())


def outcome(source, written, **options):
    """The text and its kinds of warning. With details no stage is skipped, and that must change nothing."""
    translator = model(written if callable(written) else lambda text: written, **options)
    [quick], [slow] = (translator.hypotheses(source, details=details) for details in (False, True))
    assert quick.hypotheses == slow.hypotheses
    return quick.text, *quick.hypotheses[0].warnings


@pytest.mark.parametrize(
    ("source", "written"),
    [
        ("a 1.5 dog", "ein 1,5 Hund"),
        ("a 7,441.05 dog", "ein 7.441,05 Hund"),
        ("a 7,441.05 dog", "ein 7 441,05 Hund"),
        ("a 7,441.05 dog", "ein 7,441.05 Hund"),
        ("2 dog", "zwei Hund"),
        ("two dog", "2 Hund"),
        ("the 3rd dog", "das 3. Hund"),
        ("at -18 degrees", "bei minus 18 Grad"),
        ("from 3-5", "von 3 bis 5"),
        ("at 7:30 PM", "um 19.30 Uhr"),
        ("at 7:30 PM", "um 7.30 Uhr abends"),
        ("at 7 p.m. today", "heute um 19 Uhr"),
        ("at 9:15 a.m. today", "heute um 9:15 Uhr"),
        ("at 12:15 a.m. today", "heute um 12:15 a.m."),
        ("on May 5", "am 5. 5."),
        ('enter "-1" here', 'gib "-1" ein'),
        ("it is (a)-1 or 5%-10%", "es ist (a)-1 oder 5%-10%"),
        ("it is minus 18 degrees", "es sind -18 Grad"),
        ("pages 5 -10", "Seiten 5 -10"),
        ("from 7 to 9 p.m. today", "heute von 19 bis 21 Uhr"),
        ("from 6:30 to 8:30 PM", "von 18:30 bis 20:30 Uhr"),
        ("on 6 June at 6 pm", "am 6. Juni um 18.00 Uhr"),
        ("at 19h30", "um 7:30 PM"),
        ("the 5万 dog", "das 50.000 Hund"),
        ("the dog 1.5 million", "das Hund 150万"),
    ],
)
def test_the_same_value_in_another_form_passes(source, written):
    assert outcome(source, written) == (written,)


@pytest.mark.parametrize(
    ("source", "written", "wanted"),
    [
        ("at -18 degrees", "bei 18 Grad", "bei -18 Grad"),
        ("it is −4,250.5.", "es ist 4.250,5.", "es ist −4,250.5."),
        ("pay 7,441.05 on 12", "zahle 7.441.05 auf 12", "zahle 7,441.05 auf 12"),
        ("a 1.5 dog", "ein 15 Hund", "ein 1.5 Hund"),
        ("in 2019", "in 2.019", "in 2019"),
        ("at 12:15 a.m. on Monday", "um 12:15 Uhr am Montag", "um 0:15 Uhr am Montag"),
        ("at 7 PM on Monday", "um 7 am Montag", "um 19 am Montag"),
    ],
)
def test_a_lost_sign_separator_or_half_of_the_day_is_repaired(source, written, wanted):
    assert outcome(source, written) == (wanted,)


@pytest.mark.parametrize(
    ("source", "written", "langs", "wanted"),
    [
        ("a 1,247 dog", "ein 1,247 Hund", ("en", "de"), ("ein 1,247 Hund", "number_separator")),
        ("a 1.500 dog", "ein 1500 Hund", ("en", "de"), ("ein 1,500 Hund",)),
        ("a -1,247 dog", "ein 12,47 Hund", ("en", "de"), ("ein -1247 Hund",)),
        ("ein -12.500 Hund", "a -12.500 dog", ("de", "en"), ("a -12.500 dog", "number_separator")),
        ("a 1,247 dog", "ein 1.247 Hund", ("en", "de"), ("ein 1.247 Hund",)),
        ("a 0.125 or 1,247,000 dog", "ein 0.125 oder 1,247,000 Hund", ("en", "de"), ("ein 0.125 oder 1,247,000 Hund",)),
        ("ein 1.247 Hund", "een 1.247 hond", ("de", "nl"), ("een 1.247 hond",)),
        ("a 1,247 dog", "ein 1,247 Hund", None, ("ein 1,247 Hund",)),
    ],
)
def test_a_copied_number_is_flagged_where_it_reads_as_another(source, written, langs, wanted):
    assert outcome(source, written, langs=langs) == wanted


def test_a_time_may_change_its_clock_the_other_way_too():
    for source, written in [("um 19.30 Uhr", "at 7:30 p.m. then"), ("um 19:30", "at 7:30 PM"), ("um 7 am Tor", "at 7")]:
        assert outcome(source, written, langs=("de", "en")) == (written,)


@pytest.mark.parametrize("number", ["2", "1", "12", "-18", "7:30 PM", "1/6", "1.2.3", "007", "2.50", "-$5", ".5"])
def test_a_number_that_the_model_changes_gets_a_placeholder(number):
    def careless(text):
        return re.sub(r"-?\$?\.?\d[\d.:/]*( PM)?", "99", word_for_word(text))

    assert outcome(f"the dog {number} runs", careless) == (f"das Hund {number} rennt",)


@pytest.mark.parametrize(
    ("source", "written", "has"),
    [
        ("a 12 dog", "ein 21 Hund", "12"),
        ("a 12 dog", "ein Hund", "12"),
        ("2 dog", "3 Hund", "2"),
        ("2 dog", "drei Hund", "2"),
        ("at 7:30 AM", "um 7:30 PM", "7:30 AM"),
        ("at 12:15 a.m. today", "heute 12:15.m.", "12:15 a.m."),
        ("a dog", "7 Hund", "7"),
        ("at 18 degrees", "bei -18 Grad", "18"),
        ("sixty dogs", "6 Hunde", "6"),
        ("the market", "der Markt 3", "3"),
        ("a 500 dog", "ein 5万 Hund", "500"),
        ("the 5万 dog", "das 5 Hund", "5万"),
        ("a 2 dog", "ein zwei-drei Hund", "2"),
        ("at 7:30 today", "heute um 19:30", "7:30"),
        ("at 7 PM came 7 dogs", "um 7 Uhr kamen 7 Hunde", "7 PM"),
        ("from 7 to 9 PM", "von 7 bis 9 Uhr", "9 PM"),
        ("a 5 dog", "ein 5 Hund 5", "5"),
    ],
)
def test_a_number_that_stays_wrong_is_flagged(source, written, has):
    text, *warnings = outcome(source, written)
    assert (has in text, warnings) == (True, ["number_changed"])


@given(st.integers(0, 10**9), st.sampled_from(["", ".5", ".05", ".125"]), st.sampled_from(["", "-"]), st.randoms())
@settings(max_examples=100)
def test_whatever_happens_to_its_separators_a_number_keeps_its_value(whole, fraction, sign, random):
    numeral = f"{whole:,}{fraction}"
    written = random.choice(["", sign]) + re.sub("[.,]", lambda _: random.choice([".", ",", ""]), numeral)
    text, *warnings = outcome(f"a {sign}{numeral} dog", f"ein {written} Hund")
    _, result, _ = text.split()
    is_copied, is_right = result.lstrip("-") == numeral, values(result.lstrip("-"), "de") == values(numeral, "en")
    is_misread = not is_right and values(numeral, "de") and numeral[0] != "0"
    assert (result.startswith("-"), warnings) == (bool(sign), ["number_separator"] if is_misread else [])
    assert is_copied or is_right


def test_a_documents_own_number_is_read_as_one():
    page, translator = InlineTag("word", None, "12"), model(backwards)
    assert translator.translate_passages([["the ", page, " dog runs"]]) == [["rennt Hund ", page, " das"]]
    assert translator.engine.read == ["the 12 dog runs"]


@pytest.mark.parametrize("name", ["CurDir", "HTTPS", "B5", "Tools.ModuleHelper", "=ABS(4;1/6;2)"])
@pytest.mark.parametrize("has_lexicon", [False, True])
def test_an_identifier_that_the_model_garbles_is_copied(name, has_lexicon):
    def garbles(text):
        return word_for_word(text).replace(name, "Zelle")

    found = outcome(f"the dog {name} runs", garbles, lexicon=lexicon() if has_lexicon else None)
    assert found == (f"das Hund {name} rennt",)


@pytest.mark.parametrize(
    ("source", "written", "wanted"),
    [
        ("the SUM runs", "das SUMME rennt", ()),
        ("the =SUM(4;1/6) runs", "das =SUMME(4;1/6) rennt", ()),
        ("the PDFs runs", "das PDF rennt", ()),
        ("the SUM runs", "das Zelle rennt", ("identifier_changed",)),
        ("the DOOR runs", "das Pforte rennt", ("identifier_changed",)),
    ],
)
def test_the_corpus_shows_which_identifiers_are_translated(source, written, wanted):
    assert outcome(source, written, lexicon=lexicon()) == (written, *wanted)


def test_a_corpus_that_spells_out_its_abbreviations_expects_no_copy():
    pairs = [(f"the {a}{b}X runs", f"das ding {a.lower()}") for a, b in itertools.product("ABCDE", repeat=2)]
    assert outcome("the NATO runs", "das ding", lexicon=learn_lexicon(pairs)) == ("das ding",)


@pytest.mark.parametrize(
    ("source", "written", "flagged"),
    [
        ("a dog (red) runs", "ein Hund rennt", True),
        ("a dog (red) runs", "ein Hund (rot rennt", True),
        ("a dog runs", "ein Hund) rennt", True),
        ("a dog [red] runs", "ein Hund (rot) rennt", True),
        ("a dog(s) runs", "ein Hund rennt", False),
        ("a dog runs", "ein Hund (rot) rennt", False),
        ("a dog (red runs", "ein Hund (rot rennt", False),
    ],
)
def test_brackets_are_checked(source, written, flagged):
    assert outcome(source, written) == ((written, "brackets_changed") if flagged else (written,))


def test_a_word_that_is_left_out_draws_another_hypothesis_and_then_a_flag():
    source, right, wrong = (
        "the dog never opens the door",
        "das Hund öffnet nie das Pforte",
        "das Hund öffnet das Pforte",
    )
    assert outcome(source, [wrong, right], lexicon=lexicon()) == (right,)
    assert outcome(source, [wrong], lexicon=lexicon()) == (wrong, "word_omitted")
    [result] = model(lambda text: [wrong, right], lexicon=lexicon()).hypotheses(source, n_best=2)
    assert [(each.text, each.notes) for each in result.hypotheses] == [
        (right, ()),
        (wrong, ("A word of the source seems to be left out: never.",)),
    ]


def test_a_term_is_not_a_word_left_out_nor_an_invented_one():
    translator = model(lambda text: text.replace("the", "das").replace("runs", "rennt"), lexicon=lexicon())
    [result] = translator.hypotheses("the door runs", glossary={"door": "Luke"})
    assert (result.text, result.hypotheses[0].warnings) == ("das Luke rennt", ())


@pytest.mark.parametrize(
    ("source", "written", "wanted"),
    [
        ("the dog runs", "das Hund rennt blorf", ("das Hund rennt blorf", "word_invented")),
        ("the dog runs", ["das Hund rennt blorf", "das Hund rennt Zelle"], ("das Hund rennt Zelle",)),
        ("the dog runs blorf", "das Hund rennt blorf", ("das Hund rennt blorf",)),
        ("the table cell runs", "das Tabellezelle rennt", ("das Tabellezelle rennt",)),
        ("the dog of Wingsuit", "das Hund von Wuites", ("das Hund von Wingsuit",)),
        # To leave the word out is no cure.
        ("the dog wingsuit", ["das Hund wuitesse", "das Hund"], ("das Hund wuitesse", "word_invented")),
    ],
)
def test_a_word_that_no_target_has(source, written, wanted):
    assert outcome(source, written, lexicon=lexicon()) == wanted


def test_new_words_are_normal_in_a_language_that_makes_many_and_for_a_pretrained_model():
    endings = ["".join(letters) for letters in itertools.product("aeiou", repeat=3)]
    assert not learn_lexicon([("the dog", f"koira{ending}") for ending in endings]).closed
    assert not learn_lexicon(corpus(), pretrained=True).closed


def test_the_lexicon_holds_no_rare_word():
    assert not re.search(b"hunter|[Gg]eheim|Bruno", lexicon().data)
    assert Lexicon(lexicon().data).has("target", "geheimnis")


def test_fine_tuning_keeps_what_the_new_pairs_do_not_contradict():
    more = learn_lexicon([("the door runs", "das Luke rennt")] * 3, base=lexicon())
    assert (more.has("target", "luke"), more.has("target", "hund"), more.closed) == (True, True, True)
    assert ("never" in more.counterparts, "door" in more.counterparts) == (True, False)
    assert not learn_lexicon([("the door never runs", "la porte ne court jamais")], base=lexicon()).counterparts


@pytest.mark.parametrize("junk", ["<unk>", "\ufffd"])
def test_a_letter_that_the_model_could_not_write_is_never_dropped_in_silence(junk):
    assert outcome("the door", f"das {junk}or") == ("das or", "letter_missing")


@pytest.mark.parametrize("source", ["the dog opens the door", "the dog opens the 12 door"])
def test_a_sentence_that_the_model_only_copies_draws_another_hypothesis_and_then_a_flag(source):
    right = source.replace("the", "das").replace("dog opens", "Hund öffnet").replace("door", "Pforte")
    assert outcome(source, [source, right], lexicon=lexicon()) == (right,)
    assert outcome(source, source, lexicon=lexicon()) == (source, "untranslated")
    assert outcome("Bank of New York", str, lexicon=lexicon()) == ("Bank of New York",)


def test_a_hypothesis_without_a_loop_is_preferred():
    assert outcome("a dog", ["ein Hund" + " rot" * 6, "ein Hund"]) == ("ein Hund",)


def test_warnings_reach_the_caller_the_segment_and_the_passage():
    told, note = [], "A number is not as in the source: 7."
    translator = model(lambda text: "7 Hund" if "dog" in text else "Tor", warn=told.append)
    [_, result] = translator.hypotheses(["a door", "A door. A dog."], details=True)
    assert [(segment.warnings, segment.notes) for segment in result.segments] == [
        ((), ()),
        (("number_changed",), (note,)),
    ]
    assert list(map(notes_of, translator.translate_passages([["a door"], ["a dog"]]))) == [(), (note,)]
    assert told == [f"Line 2: {note}", f'"a dog": {note}']


def test_verbatim_is_not_checked():
    [result] = model(lambda text: f"3 Hund ({PLACEHOLDER_PIECES[0]}").hypotheses("2 dog", verbatim=True)
    assert (result.text, result.hypotheses[0].warnings) == (f"3 Hund ({PLACEHOLDER_PIECES[0]}", ())


@given(st.text(st.sampled_from("aZß× ,. ª²µÿĸʯʰ̈„“–…·Яद्雨1_-"), max_size=12))
@settings(max_examples=500)
def test_the_quick_way_to_a_texts_words_is_the_plain_one(text):
    assert words_of(text) == word_pattern().findall(text.lower())
