"""Translating XLIFF 1.2 and 2."""

import re
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from dragoman.documents import File, format_of, open_document, translate_document
from dragoman.errors import DragomanError
from dragoman.text.passage import Code

from .passages import rewriting, shuffling, unchanged

upper = rewriting(str.upper)
MARKED = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
SEGMENT = '<segment state="translated" subState="dragoman:needs-review">'


def first(body, languages='source-language="en-US" target-language="de"'):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:my="urn:mine" version="1.2">'
        f'<file original="a" {languages}><body>{body}</body></file></xliff>\n'
    )


def second(body, languages='srcLang="en" trgLang="de"'):
    return f'<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.1" {languages}><file>{body}</file></xliff>'


def unit(source, rest=""):
    return f'<trans-unit id="1"><source>{source}</source>{rest}</trans-unit>'


def segment(source):
    return f'<unit id="1"><segment><source>{source}</source></segment></unit>'


def translated(text, translate=upper, langs=("en", "de"), encoding="utf-8"):
    return translate_document(File(text.encode(encoding), "app.xlf", langs=langs), "xliff", translate).decode()


def targets(text):
    return re.findall("<target[^>]*>(.*?)</target>", text, re.DOTALL)


def outline(text):
    [passage] = open_document(File(text.encode(), "app.xlf"), "xliff").passages
    signs = {"open": "[", "close": "]", "word": "#", "point": "|"}
    return "".join(signs[part.kind] if isinstance(part, Code) else part for part in passage)


def test_a_target_is_added_after_its_source_and_all_else_stays():
    body = """
      <!-- a remark -->
      <trans-unit id="1" my:size="3">
        <source xml:lang="en" xml:space="preserve">A <![CDATA[& b]]></source>{}
        <note>Keep short</note>
        <alt-trans><source>A</source><target/></alt-trans>
        <my:extra><my:source>other</my:source></my:extra>
      </trans-unit>
    """
    target = f'\n        <target xml:space="preserve" xml:lang="de" {MARKED}>A &amp; B</target>'
    assert translated(first(body.format(""))) == first(body.format(target))


@pytest.mark.parametrize(
    "target",
    [
        "<target/>",
        "<target> </target>",
        "<target><!-- to do --></target>",
        *(f'<target state="{s}">tea</target>' for s in ("new", "needs-translation")),
    ],
)
def test_an_empty_target_or_a_copy_that_awaits_translation_is_filled(target):
    assert translated(first(unit("tea", target))) == first(unit("tea", f"<target {MARKED}>TEA</target>"))


@pytest.mark.parametrize(
    "text",
    [
        first(unit("tea", "<target>tea</target>")),
        first(unit("tea", '<target state="needs-translation">Tee</target>')),
        first(f'<group translate="no"><group>{unit("tea")}</group></group>'),
        first(unit(" ")),
        first(unit("{n, plural, =1 {one cup} other {cups}}")),
        second('<group translate="no">' + segment('tea <ph id="1"/>') + "</group>"),
        second("<unit><segment><source>OK</source><target>OK</target></segment></unit>"),
    ],
)
def test_a_file_with_nothing_to_fill_comes_back_as_it_is(text):
    assert translated(text) == text


def test_machine_output_is_not_approved():
    assert 'approved="no"' in translated(first(unit("tea").replace("id=", 'approved="yes" id=')))


def test_each_sentence_of_a_segmented_source_is_translated_in_its_own_mark():
    marks = '<g id="1"><mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk></g>'
    source = '<g id="1">Sit. Eat.</g>', f"<seg-source>{marks.format('Sit.', 'Eat.')}</seg-source>"
    whole = f"<target {MARKED}>{marks.format('SIT.', 'EAT.')}</target>"
    assert translated(first(unit(*source))) == first(unit(source[0], source[1] + whole))
    begun = first(unit(source[0], f"{source[1]}<target>{marks.format('Setz dich.', '')}</target>"))
    assert targets(translated(begun)) == [marks.format("Setz dich.", "EAT.")]


def test_version_2_marks_the_segment_and_leaves_what_is_ignorable():
    body = "<unit>{}<source>sit</source>{}</segment><ignorable><source> - </source></ignorable></unit>"
    expected = second(body.format(SEGMENT, "<target>SIT</target>"))
    assert translated(second(body.format("<segment>", ""))) == expected
    assert (
        translated(second(body.format('<segment state="initial" subState="a:b">', "<target>sit</target>"))) == expected
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (first(unit('a <g id="1">b <x id="2"/></g> <ph id="3">%s</ph><x id="4" ctype="lb"/>')), "a [b #] #|"),
        (first(unit('<bpt id="1">&lt;b></bpt>a<ept id="1">&lt;/b></ept> <it id="2" pos="open"/>b')), "[a] |b"),
        (first(unit('<bx id="1" rid="r"/>a<bx id="2"/>b<ex id="3" rid="r"/>c<ex id="2"/>')), "[a|b]c|"),
        (first(unit('a <mrk mtype="protected">Acme</mrk> <mrk mtype="term">b</mrk>')), "a # [b]"),
        (first(unit("The ferry\n      leaves.\nGo")), "The ferry leaves.\nGo"),
        (first(f'<group xml:space="preserve">{unit("a&#10;  b")}</group>'), "a\n  b"),
        (second(segment('<pc id="1">a</pc><sc id="2"/>b<ec startRef="2"/><ph id="3"/><cp hex="0001"/>')), "[a][b]#|"),
        (second(segment('a <sm id="1" translate="no"/>Acme<em startRef="1"/> b')), "a [#] b"),
        (second(segment('Acme <mrk id="1" translate="yes">b</mrk>')).replace("<file", '<file translate="no"'), "#[b]"),
    ],
)
def test_the_model_sees_words_among_codes(text, expected):
    assert outline(text) == expected
    [source] = re.findall("<source>(.*)</source>", etree.tostring(etree.fromstring(text.encode())).decode(), re.DOTALL)
    assert targets(translated(text, unchanged)) == [source]


def test_protected_text_stays_also_across_segments():
    sources = 'buy <sm id="1" translate="no"/>Acme', 'Tools<em startRef="1"/> now'
    text = second("<unit>" + "".join(f"<segment><source>{source}</source></segment>" for source in sources) + "</unit>")
    assert targets(translated(text)) == [sources[0].replace("buy", "BUY"), sources[1].replace("now", "NOW")]


def test_codes_follow_their_words():
    def swap(passages):
        [[start, red, end, _, thing]] = passages
        return [[thing, " ", start, red, end]]

    text = second(segment('<pc id="1" dataRefStart="d">red</pc> <ph id="2"/>'))
    assert targets(translated(text, swap)) == ['<ph id="2"/> <pc id="1" dataRefStart="d">red</pc>']


@pytest.mark.parametrize("seed", range(10))
def test_codes_that_cannot_be_reordered_are_not(seed):
    text = second(segment('a <ph id="1" canReorder="firstNo"/> b <pc id="2" canReorder="no">c</pc> d'))
    assert re.findall(r'id="(\d)"', targets(translated(text, shuffling(seed)))[0]) == ["1", "2"]


@st.composite
def inline(draw):
    """Elements that nest, among ranges that cross them and each other."""
    leaves = st.sampled_from([["word "], ['<ph id="p"/>'], ["<!-- remark -->"], ['<mrk translate="no">Acme</mrk>']])
    trees = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3).map(lambda x: ["<pc>", *chain(*x), "</pc>"]))
    parts = ["first ", *(part for tree in draw(st.lists(trees, max_size=4)) for part in tree)]
    for number in range(draw(st.integers(0, 4))):
        start = draw(st.integers(0, len(parts)))
        parts.insert(draw(st.integers(start, len(parts))), f'<ec startRef="{number}"/>')
        parts.insert(start, f'<sc id="{number}"/>')
    return "".join(parts)


@given(inline(), st.integers())
def test_every_code_survives_any_word_order_with_its_start_first(source, seed):
    [target] = targets(translated(second(segment(source)), shuffling(seed)))
    pieces = re.compile(r"<[^>]*>|\w")
    assert sorted(pieces.findall(target.replace("<pc/>", "<pc></pc>"))) == sorted(pieces.findall(source))
    for number in re.findall(r'<sc id="(\d)"', source):
        assert target.index(f'<sc id="{number}"') < target.index(f'<ec startRef="{number}"')


@given(st.text(st.sampled_from("<&>\"'\\]\r\n\0\x1b\ud800\uffff😀") | st.characters(max_codepoint=0x2FF)))
def test_whatever_the_model_writes_stays_text(written):
    [target] = etree.fromstring(translated(second(segment("tea")), lambda _: [[written]])).iter("{*}target")
    assert (target.text or "") + "".join(chr(int(cp.get("hex"), 16)) + (cp.tail or "") for cp in target) == written
    [target] = etree.fromstring(translated(first(unit("tea")), lambda _: [[written]]).encode()).iter("{*}target")
    assert len(target) == 0
    assert [c for c in target.text or "" if c > " "] == [
        c for c in written if " " < c < "\ud800" or "\ue000" <= c < "\ufffe" or c > "\uffff"
    ]


def test_a_missing_target_language_is_written():
    assert 'target-language="de"' in translated(first(unit("tea"), 'source-language="en"'))
    assert 'trgLang="de"' in translated(second(segment("tea"), 'srcLang="en"'))
    assert 'trgLang="und"' in translated(second(segment("tea"), 'srcLang="en"'), langs=None)


def test_other_encodings_and_line_endings_give_the_same_result():
    text = first("\n" + unit("thé") + "\n")
    assert translated(text, encoding="utf-8-sig") == translated(text)
    for encoding in ("UTF-16", "ISO-8859-1"):
        assert translated(text.replace("UTF-8", encoding), encoding=encoding) == translated(text)
    assert translated(text.replace("\n", "\r\n")) == translated(text).replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("text", "langs", "message"),
    [
        ("<tmx/>", None, "app.xlf is not XLIFF"),
        (first(unit("a & b")), None, "app.xlf, line 2"),
    ],
)
def test_bad_input_is_refused_with_its_cause(text, langs, message):
    with pytest.raises(DragomanError, match=message):
        translated(text, langs=langs)


@pytest.mark.parametrize(
    ("text", "langs", "message"),
    [
        (first(unit("tea")), ("en", "fr"), "target-language of app.xlf is de, but the model translates into fr"),
        (first(unit("tea")), ("fr", "de"), "source-language of app.xlf is en-US, but the model translates from fr"),
        (second(segment("tea")), ("en", "fr"), "trgLang of app.xlf is de"),
    ],
)
def test_another_language_than_the_models_draws_a_warning(text, langs, message, caplog):
    translated(text, langs=langs)
    assert message in caplog.text


def test_sentences_without_ids_are_each_translated():
    marks = '<mrk mtype="seg">One.</mrk> <mrk mtype="seg">Two.</mrk>'
    text = first(unit("One. Two.", f"<seg-source>{marks}</seg-source>"))
    assert targets(translated(text)) == ['<mrk mtype="seg">ONE.</mrk> <mrk mtype="seg">TWO.</mrk>']


def test_a_state_is_read_in_any_case():
    assert targets(translated(first(unit("One", '<target state="New">One</target>')))) == ["ONE"]


@pytest.mark.parametrize("name", ["a.docx.sdlxliff", "a.MQXLIFF"])
def test_the_files_of_cat_tools_are_known_by_their_names(name):
    assert format_of(name) == "xliff"
