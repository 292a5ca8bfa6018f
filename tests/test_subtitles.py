import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.documents import File, open_document, translate_document
from dragoman.errors import DragomanError

from .markup import HOSTILE, LOUD, outline
from .passages import rewriting, shuffling, unchanged

TIMES = "00:00:01,000 --> 00:00:04,000"
SRT = """7
00:00:01,000 --> 00:00:04,000  X1:10 X2:20 Y1:5 Y2:9
{\\an8}Shut the gate.
The goats are loose.

9
00:00:05,000 --> 00:00:08,000
<i>They ran down to
the <font color="red">old</font> mill.</i>

10
00:00:09,000 --> 00:00:10,000

11
00:00:11,000 --> 00:00:12,000
- How many?
- All of them
"""
VTT = """WEBVTT - the farm
Language: en

STYLE
::cue(.loud) { color: red }

REGION
id:low

NOTE a remark
on two lines

first cue
00:01.000 --> 00:04.000 align:start region:low
<v Ann Oak>Salt &amp; <c.loud>pepper</c>
<v Bo>here <00:02.000>you <00:03.000>are

00:05.000 --> 00:08.000
\x20
and more
\x20
last cue
00:09.000 --> 00:10.000
bye"""


def translated(text, format="srt", translate=LOUD):
    return translate_document(File(text.encode(), "a"), format, translate).decode()


def seen(text, format="srt"):
    return list(map(outline, open_document(File(text.encode(), "a"), format).passages))


def cue(text, translate=LOUD):
    return translated(f"1\n{TIMES}\n{text}\n", "srt", translate).removeprefix(f"1\n{TIMES}\n").removesuffix("\n")


def test_subrip_keeps_numbers_times_and_tags():
    lines = SRT.split("\n")
    lines[2:4] = ["{\\an8}SHUT THE GATE.", "THE GOATS ARE LOOSE."]
    lines[7:9] = ["<i>THEY RAN DOWN TO", 'THE <font color="red">OLD</font> MILL.</i>']
    lines[15:17] = ["- HOW MANY?", "- ALL OF THEM"]
    assert translated(SRT) == "\n".join(lines)


def test_webvtt_keeps_all_but_the_text_of_its_cues():
    assert seen(VTT, "vtt") == ["Salt & ‹pepper›", "here ·you ·are", "and more", "bye"]
    assert translated(VTT, "vtt") == re.sub(r"Salt|pepper|here|you|are|and more|bye", lambda m: m[0].upper(), VTT)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Shut the gate.\nThe goats are loose.", ["Shut the gate.", "The goats are loose."]),
        ("We went to\nParis in\n1999", ["We went to Paris in 1999"]),
        ("Ask Dr.\nOak, e.g.\ntoday.", ["Ask Dr. Oak, e.g. today."]),
        ("- Come\n<i>- Why should\nI?</i>", ["Come", "Why should I?"]),
        ("-Who? -Me.", ["Who?", "Me."]),
        ("It is\n-5 outside", ["It is -5 outside"]),
        ("[door slams]\nANN: wait\nBO: no", ["[door slams]", "ANN: wait", "BO: no"]),
        ("♪ la la ♪\n♪ di da ♪", ["la la", "di da"]),
        ("<b>Part one</b>\nThe farm", ["Part one", "The farm"]),
        ("<i>That is what</i>\n<i>I said.</i>", ["‹That is what› ‹I said.›"]),
        ("one\\Ntwo\n\nthree", ["one", "two", "three"]),
        ("羊跑到\n磨坊去了。\n快追！", ["羊跑到磨坊去了。", "快追！"]),
        ("a {\\i1}b{\\i0} & 2<3", ["a ·b· & 2<3"]),
    ],
)
def test_the_model_sees_whole_sentences(text, expected):
    assert seen(f"1\n{TIMES}\n{text}\n\n2\n{TIMES}\n") == expected


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("Sie liefen hinunter zur alten Mühle.", "Sie liefen hinunter\nzur alten Mühle."),
        ("Als es hell war, da liefen sie zur Mühle.", "Als es hell war,\nda liefen sie zur Mühle."),
        ("它们跑下去，到了老磨坊。", "它们跑下去，\n到了老磨坊。"),
        ("aaaa - bbbbb", "aaaa -\nbbbbb"),
        ("Weg.", "Weg."),
        ("", "They ran\naway."),
    ],
)
def test_a_wrapped_sentence_is_wrapped_again(translation, expected):
    assert cue("They ran\naway.", rewriting(lambda _: translation)) == expected


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(("format", "source"), [("srt", SRT), ("vtt", VTT)], ids=["srt", "vtt"])
def test_line_endings_and_the_mark_are_kept(format, source, encoding, ending):
    file = File(("\ufeff" + source.replace("\n", ending)).encode(encoding), "a")
    assert translate_document(file, format, unchanged) == file.data
    expected = "\ufeff" + translated(source, format).replace("\n", ending)
    assert translate_document(file, format, LOUD) == expected.encode(encoding)


@pytest.mark.parametrize("times", ["0:00:01.5 --> 0:00:02", "00:00:01,000-->00:00:02,000 ", "00:01,000 -> 00:02,000"])
def test_times_as_people_type_them(times):
    assert (
        translated(f"A title\n\n1\n{times}\none\n2 \n{times}\ntwo") == f"A title\n\n1\n{times}\nONE\n2 \n{times}\nTWO"
    )


@pytest.mark.parametrize("text", HOSTILE)
@pytest.mark.parametrize(("format", "source"), [("srt", SRT), ("vtt", VTT)], ids=["srt", "vtt"])
def test_what_the_model_writes_stays_text(format, source, text):
    output = translated(source, format, rewriting(lambda _: text))
    for form in (r".*-->.*", r"</?\w[^<>]*>", r"\{\\.*?\}", r"\n\n"):
        assert re.findall(form, output) == re.findall(form, source)
    last = output.rstrip().rpartition("\n")[2]
    assert (html.unescape(last) if format == "vtt" else last[2:]).replace("\u2060", "").split() == text.split()


@given(st.integers(0, 99))
def test_tags_follow_their_words_and_times_keep_their_order(seed):
    assert '<font color="red">old</font>' in translated(SRT, "srt", shuffling(seed))
    output = translated(VTT, "vtt", shuffling(seed))
    assert "<c.loud>pepper</c>" in output
    assert output.index("<v Bo>") < output.index("<00:02.000>") < output.index("<00:03.000>")


@given(st.text("ab 船。-\n", min_size=1).filter(str.strip), st.integers(1, 4))
def test_wrapping_loses_nothing_and_leaves_no_empty_line(text, count):
    lines = cue("\n".join(["x"] * count) + ".", rewriting(lambda _: text)).split("\n")
    assert len(lines) <= count
    assert all(line.strip() for line in lines)
    assert "".join("".join(lines).split()) == "".join(text.split())


def test_a_file_without_cues():
    assert translated("WEBVTT\n\nNOTE none yet\n", "vtt") == "WEBVTT\n\nNOTE none yet\n"
    assert translated("\n") == "\n"
    with pytest.raises(DragomanError, match="a has no line of times"):
        translated("Just some prose.")


def test_an_endless_cue_or_file_is_refused():
    with pytest.raises(DragomanError, match="line 2, starts a cue of more than 1,000 lines"):
        cue("a\n" * 1001)
    with pytest.raises(DragomanError, match="more than 10,000,000 characters"):
        cue("a" * 10_000_000)
