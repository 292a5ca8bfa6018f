"""What is masked and what is prose; and that each masked span comes back, whatever the model writes."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman import DragomanError
from dragoman.text import spans
from dragoman.text.alphabet import Alphabet
from dragoman.text.masking import mark_spans, role_of
from dragoman.text.passage import InlineTag, Message
from tests.support.scripted import KNOWS_ALL, backwards, model, word_for_word


def masked(text, formats=None):
    parts = mark_spans([text] if formats is None else Message([text], formats), Alphabet(KNOWS_ALL))
    return [part.text for part in parts if isinstance(part, InlineTag) and role_of(part) not in ("number", "time")]


PLURAL, IMAGE = "{n, plural, one {{x} a} other {" + "b " * 300 + "}}", '<img src="' + "A" * 9000 + '">'


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("the man`s dog, the cat`s; ``hi'' or ``bye'', `hi' or `bye'", []),
        ("run `a b`s, ``a ` b`` or 用`c`吧", ["`a b`", "``a ` b``", "`c`"]),
        ("5%-ige, 5 %ige, 5 %-ige, 20%d'entre, 20 % off, %50 ve %12,5, $5, Ke$ha", []),
        ("a %1%2 b page 1 %s c v2%s d %1 %d", ["%1%2", "%s", "v2", "%s", "%1", "%d"]),
        ("a %9 b %10", ["%9", "%10"]),
        ("%n on %Y-%m-%d in %PATH% for $name", ["%n", "%Y-%m-%d", "%PATH%", "$name"]),
        (f"a {PLURAL} c", [PLURAL]),
        ("if a<b and c>d, 2*3*4 or Lehrer*innen", []),
        (f"a {IMAGE} b", [IMAGE]),
        ("a <i title='x>y'>b</i>", ["<i title='x>y'>", "</i>"]),
        ("a <!-- <b>old</b> --> c <code>List<T> x</code>", ["<!-- <b>old</b> -->", "<code>List<T> x</code>"]),
        ("a <jo@a.org> b josé@exämple.de c o'neil@a.org", ["<jo@a.org>", "josé@exämple.de", "o'neil@a.org"]),
        ("see...https://a.org/b or a.org/b?c=1&d", ["https://a.org/b", "a.org/b?c=1&d"]),
        ("https://a.org/b에서 **중요**합니다 这是**重要**的", ["https://a.org/b", "**", "**", "**", "**"]),
        (r"one\ntwo.\n\tThree in C:\new\r2", [r"\n", r"\n", r"\t", r"C:\new\r2"]),
        ("sign ______ here", ["______"]),
        ("a `cafe\u0301` b", ["`cafe\u0301`"]),
        ("<i>caf&eacute;&#39;s &amp; tea</i>", ["<i>", "&amp;", "</i>"]),
        ("5 m² of H₂O or 10³ in 2019 100 times", ["m²", "H₂O", "10³"]),
        (
            "%PRODUCTNAME has %count% of %hours%, %title and $(FILTER)",
            ["%PRODUCTNAME", "%count%", "%hours%", "%title", "$(FILTER)"],
        ),
        ("sent %<count>d, %{name} or #{user} to %#@n@ and %1$@", ["%<count>d", "%{name}", "#{user}", "%#@n@", "%1$@"]),
        ("the box :label, :smile: and [X7X] in $name$ or #type#", [":label", ":smile:", "[X7X]", "$name$", "#type#"]),
        ("a %L1 b %Ln c <%= user %> d $t(key) e %<PRIu64>", ["%L1", "%Ln", "<%= user %>", "$t(key)", "%<PRIu64>"]),
        ("Hello $1, you have $2 messages", ["$1", "$2"]),
        ("it costs $5 or $2.50, 50% off: a bargain -- or not --as they say-- to me", []),
        ("Ein- und -ausgabe, well-known, a - b, Note:this and 3:2", []),
        ("click {1>the button<1} or {2}", ["{1>", "<1}", "{2}"]),
        (
            "run :command:`backup` or :py:func:`a.b` for |release| [1]_",
            [":command:`backup`", ":py:func:`a.b`", "|release|", "[1]_"],
        ),
        (
            "see :ref:`the guide <disk>` and `a page <https://a.org>`_",
            [":ref:`", " <disk>`", "`", " <https://a.org>`_"],
        ),
        ("it looks like this::", ["::"]),
        (
            "use --force, -q (or --log=a.txt, --color[=WHEN]) and \\copy.",
            ["--force", "-q", "--log=a.txt", "--color[=WHEN]", "\\copy"],
        ),
        ("  -D, --dir DATADIR   where it is", ["-D, --dir DATADIR"]),
        ("the house..........7", [".........."]),
        ("Preface . . . . . vii", [" . . . . . vii"]),
        ("wait... or not…", []),
        ("see data:image/png;base64,iVBORw0+/K==.", ["data:image/png;base64,iVBORw0+/K=="]),
        ("the key " + "aB3/" * 11 + "= is old", ["aB3/" * 11 + "="]),
        ("CurDir, HTTPS and B5 in Tools.ModuleHelper", ["CurDir", "HTTPS", "B5", "Tools.ModuleHelper"]),
        ('enter =IF(A1>5;SUM(4;1/6);"a b")*2 in $A$1:B3', ['=IF(A1>5;SUM(4;1/6);"a b")*2', "$A$1:B3"]),
        ("a 4K screen in UTF-8", ["4K", "UTF-8"]),
        ("as BMP, GIF/PNG in column E, for John F. Oak, I or a T-shirt", ["BMP", "GIF", "PNG", "E"]),
        ("-I don't know. -A man came", []),
        ("GRÖSSE is ÉTATS", []),
        ("THE BRIDGE IS CLOSED.Go home", []),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_spans_are_told_from_prose(text, spans):
    assert masked(text) == spans


@pytest.mark.parametrize(
    ("text", "formats", "spans"),
    [
        ("a 5% d b %dkb c 100%%", ["c"], ["% d", "%d", "%%"]),
        ("a 5% d b", [], []),
        ("page 3%12 of %n", ["qt"], ["%12", "%n"]),
        ("a {{ b {c}", ["python-brace"], ["{{", "{c}"]),
        ("a ~a b ~10,2f", ["scheme"], ["~a", "~10,2f"]),
        ("you have $2", [], ["$2"]),
    ],
)
def test_what_the_file_declares_removes_the_doubt(text, formats, spans):
    assert masked(text, formats) == spans


FRAGMENTS = [
    *"aZ1 .,:-)²ℹ\n=$#*<|\\_…",
    "www.",
    "mailto:",
    "ab",
    "org",
    "--",
    "::",
    "data:a/b,",
    "X1" * 20,
    "AB",
    "...",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=7).map("".join))
@settings(max_examples=1500)
def test_the_quick_looks_miss_no_span(text):
    has_span, has_legible = spans.span_pattern(frozenset()).search(text), spans.legible_pattern().search(text)
    assert spans.may_have_span(text) or not has_span
    assert spans.may_have_legible(text) or not has_legible
    assert not (Alphabet(KNOWS_ALL).is_plain(text) and (has_span or has_legible))


@pytest.mark.parametrize("protect", [r"ACME \w+", [r"ACME", r"ME dog"], re.compile("acme dog", re.IGNORECASE)])
def test_the_users_own_patterns_are_copied(protect):
    assert model(backwards).translate("the ACME dog runs", protect=protect) == "rennt ACME dog das"


def test_a_pattern_applies_to_a_plain_sentence_too():
    assert model(word_for_word).translate("the red dog", protect="red") == "das red Hund"


@pytest.mark.parametrize("protect", ["(", "", 7, [b"a"]])
def test_a_bad_pattern_is_refused(protect):
    with pytest.raises(DragomanError, match="--protect"):
        model(str).translate("a dog", protect=protect)


@pytest.mark.parametrize(
    "text",
    [
        "a red\u00a0dog",
        "a\u202fred\u2009dog",
        "a r\u00aded d\u00adog",
        "a re\u200bd \u200bdo\u2060g",
        "\ufeffa red dog",
    ],
)
def test_invisible_characters_change_no_word(text):
    translator = model(word_for_word)
    assert (translator.translate(text), translator.engine.read) == ("ein rot Hund", ["a red dog"])


@pytest.mark.parametrize(
    "figure",
    [
        "10<sup>6</sup>",
        "<del>40</del><ins>25</ins>",
        "H<sub>2</sub>O",
        "<b>1.5</b><i>10<sup>-3</sup></i>",
        "m<sup>2</sup>",
    ],
)
def test_figures_that_only_markup_parts_stay_as_they_are(figure):
    assert model(backwards).translate(f"a dog {figure} runs") == f"rennt {figure} Hund ein"


def test_the_same_holds_for_a_documents_own_tags():
    start, end = InlineTag("open"), InlineTag("close")
    assert model(backwards).translate_passages([["a dog 10", start, "6", end, " runs"]]) == [
        ["rennt 10", start, "6", end, " Hund ein"]
    ]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("<del>a dog 40</del><ins>25 runs</ins>", "<del>ein Hund 40</del> <ins>25 rennt</ins>"),
        ("a <del>red</del><ins>green</ins> dog", "ein <del>rot</del> <ins>grün</ins> Hund"),
        ("<b>t</b>he dog", "<b>das</b> Hund"),
    ],
)
def test_words_on_two_sides_of_a_tag_stay_apart(text, wanted):
    assert model(word_for_word).translate(text) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("the red dog..............7", "das rot Hund..............7"),
        ("the door . . . . . xii", "das Tor . . . . . xii"),
        ("  -q, --quiet   the dog runs", "  -q, --quiet   das Hund rennt."),
        ("  --all  a door", "  --all  ein Tor."),
        ("the door:      red", "das Tor:      rot."),
        ("a dog    a door", "ein Hund    ein Tor."),
        ("a  red   dog", "ein rot Hund."),
        ("the dog runs::", "das Hund rennt::"),
        ("a :ref:`red door <red-door>` runs", "ein :ref:`rot Tor <red-door>` rennt."),
    ],
)
def test_layout_stays_though_the_model_ends_each_sentence(text, wanted):
    assert (
        model(lambda text: " ".join(word_for_word(text).split()).rstrip(":") + (":" if ":" in text else ".")).translate(
            text
        )
        == wanted
    )


@pytest.mark.parametrize("figure", ["10<sup>-6</sup>", "10<sup>–6</sup>"])
def test_a_power_between_letters_keeps_one_sign(figure):
    assert figure in model(word_for_word).translate(f"a 1.5x{figure}kWh dog")


@pytest.mark.parametrize("written", ["ein 5 $CA Hund", "ein %d'Hund", "ein :roter Hund"])
def test_the_models_own_prose_is_not_taken_for_a_placeholder(written):
    assert model(lambda text: written).translate("a 5 dog" if "5" in written else "a dog") == written
