"""The patterns of what must come through a translation as it is. None takes more than linear time."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import regex

from dragoman.text.format_strings import FLAGS, grammar
from dragoman.text.lexicon import IDENTIFIER
from dragoman.text.words import CLINGING, IN_WORD, NUMBER, UNSPACED

LETTER = regex.compile(IN_WORD, FLAGS)

# Markup
_TAG = r"""
    <(?!(?<=\w<)\w++\s[^<>=/]*+>\w)     # not a<b and c>d
    (?P<closing>/)? (?P<name>[A-Za-z][\w:.\-]{0,80}+|\d{1,3}+)
    (?:\s(?:"[^"]*+"|='[^'<]*+'|[^<>"])*+)? /?>
"""
_COMMENT = r"<!--(?:[^<\-]++|<(?!!--)|-(?!->))*+--> | <[!?][^<>]++>"  # or a declaration
_ENTITY = r"&(?:[A-Za-z]\w{1,30}+|\#\d{1,7}+|\#[xX][\da-fA-F]{1,6}+);"
# A backtick also serves as an apostrophe, and as an opening quote.
_CODE = rf"""
    (?<!{IN_WORD}|`) (?P<ticks>`{{1,3}}+) (?:[^`\n]++|(?!(?P=ticks))`)++ (?!(?<=\s)`++\w) (?P=ticks)
  | <(?i:(?P<element>code|kbd|script|style) \b[^<>]*+> (?:[^<]++|<(?!/?(?P=element)\b))*+ </(?P=element)>)
"""
_STARS = r"\*{1,3}+ | ~~ | (?<!\w)__ | __(?!\w)"
_MARKERS = r"(?m:^) (?P<marker>(?:[ \t]*+ (?:[\-*+•‣▪–—] | >++ | \#{1,6}+ | \d{1,3}+[.)] | [a-z]\)) (?=[ \t]))++)"
_PHRASE_TAG = r"\{(?P<opens>[a-z\d^_]{1,6}+)> | <(?P<closes>[a-z\d^_]{1,6}+)\}"  # Phrase's {1>bold<1}
# Sphinx's :ref:`storage` is code throughout. The title in :ref:`the guide <storage>` or `a page <https://…>`_ is text.
_ROLE = r"(?<![\w:]) (?::[a-z][\w+.\-]{0,40}+){1,3}+:"
_TITLED = rf"(?:{_ROLE} | (?<![\w`])(?=`[^`\n]{{1,600}}+`_)) ` (?=[^\s`<][^`<\n]{{0,300}}+(?<=\s)<[^`<>\n]{{1,300}}+>`)"
_TARGET = r"(?<=\S)\x20<[^`<>\n]{1,300}+>`_{0,2}"
_REFERENCE = rf"{_ROLE} `[^`\n]++` | (?<![\w`]) `[^`\n]{{1,300}}+`__?(?!\w)"
_BLANK = r"(?<!\w)_{3,}+(?!\w)"  # to fill in

# Command lines
_BEFORE_OPTION = r"""(?<![^\s\[(|/,"'“„«‘»])"""
_VALUE = r"""(?:\[?=(?:[^\s"'()\[\],.;:]++|[,.:](?=\w)|\[[^\s\]]{0,80}+\]|'[^\s']{0,200}+')*+(?:(?<=\[=\S{0,80})\])?)"""
_OPTION = rf"""{_BEFORE_OPTION} (?:
    --[A-Za-z][A-Za-z\d]*+ (?:[\-_][A-Za-z\d]++)*+ (?![\w\x20,']{{0,80}}+(?<=\w)--) {_VALUE}?  # not --an aside--
  | (?!(?<=(?:(?m:^)|[.!?…])\s{{0,3}}) -[A-Z],?\x20\w) -[A-Za-z?] (?![\w\-'’])   # not a speaker's dash
  | \\(?:[A-Za-z]++|[?!]) (?!\\) (?:\[[\w+]{{1,20}}\])?                # psql's \copy, TeX's \emph
)"""
# The first column of a program's help, with the names of values in capitals.
_SYNOPSIS = r"""(?m:(?<=^[\x20\t]{0,40})) (?=-[\w?\-]|\\[^nrt\s])
    (?:[\-\\]\S++,?) (?:\x20(?:[\-\[<{]\S++|[A-Z][A-Z_\d]++\S*+)){0,12}+ (?=\x20\x20|\t|(?m:$))"""

# Layout
_DOTS = r"(?:[.·•]\x20?){3,}[.·•]++ | (?:…\x20?){2,}…++ | (?:_{4,}+ | [\-=]{4,}+) (?=\x20*+\d)"
_LEADER = rf"(?<=[^\s.·•…_\-=]) \x20?(?:{_DOTS}) (?:\x20*+[ivxlc]{{1,7}}+(?m:$))?"  # to a page's number
_LITERAL_BLOCK = r"(?<=\w)::(?=[\x20\t]*+(?m:$))"  # reStructuredText's

# Addresses
_SCHEME = r"(?<![A-Za-z\d]) (?i:[a-z][a-z\d+]{1,20}+(?:-[a-z]{1,20}+)?://|www\.|mailto:)"
_HOST_WITH_QUERY = r"(?<![A-Za-z\d.\-/]) (?:[a-z\d\-]{1,63}+\.){1,5}+ [a-z]{2,6}+ (?=/[\w/.\-]{0,200}+[?\#%]\w)"
# Letters that cling belong to an address only where a part of its path begins.
_PATH = rf"""(?:[^\s<>"`“”«»\p{{Cc}}\uff01-\uff60{CLINGING}] | (?<=[/=\#_])[\p{{L}}&&[{CLINGING}]]++)++"""
_IN_MAILBOX = rf"[\w.+\-%--[{CLINGING}]]"
_LABEL = rf"[{IN_WORD}\-]{{1,63}}+"
_EMAIL = rf"(?<!{_IN_MAILBOX}) {_IN_MAILBOX}{{1,64}}+ (?:'{IN_WORD}{{1,64}}+)? @ {_LABEL} (?:\.{_LABEL})++"
_DATA = r"""(?<![A-Za-z\d]) (?i:data:[a-z]++/[\w.+\-]++ (?:;[\w=\-]++)*+ ,) [^\s<>"')]+ (?<![.,])"""
_OPAQUE = r"(?<![\w+/]) (?=[A-Za-z+/]{0,39}\d) (?=[\d+/]{0,39}[A-Za-z]) [A-Za-z\d+/]{40,}+ ={0,2}"  # a key, or base64
_AUTOLINK = r"<[^\s<>]{1,64}?(?:@|://)[^\s<>]++>"

# Characters that are no text
_PICTURE = r"\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}"
_KEYCAP = r"[\d\#*](?=\ufe0f?\u20e3)"
_EMOJI = rf"(?:[{_PICTURE}] | {_KEYCAP}) [{_PICTURE}\u200d\ufe0e\ufe0f\u20e3\U000e0020-\U000e007f]*+"
_CONTROLS = r"[\p{Cc}\ufffd\u2047--[\t\n\v\f\r\x85]]++"
# As typed in a program's string, but not in C:\new.
_ESCAPE = r"""\\(?=n|[rt](?![a-z])) (?<!(?:\b[A-Za-z]:(?=\\)|\\[^nrt\s"'])\S{1,200}) [nrt]"""

# Nothing begins within a word, nor at the space before one. To say so first makes a search several times as quick.
_MAY_BEGIN = r"(?!(?<=[A-Za-z])\x20?[A-Za-z])"

TAG = regex.compile(_TAG, FLAGS)


# The large patterns take as long to compile as a model to load, and most text needs none of them.
@cache
def specifier_pattern() -> Any:
    return regex.compile(grammar(()), FLAGS)


@lru_cache(64)
def span_pattern(formats: frozenset[str]) -> Any:
    """For a text whose file declares these formats."""
    return regex.compile(
        rf"""
        {_MAY_BEGIN} (?:
        (?P<phrase> {_PHRASE_TAG})
      | (?P<titled> {_TITLED}) | (?P<target> {_TARGET})
      | (?P<escape> {_ESCAPE})
      | (?P<word> {_REFERENCE} | {_CODE} | {_SYNOPSIS} | {grammar(formats)} | {_OPTION} | {_AUTOLINK} | {_DATA})
      | (?P<address> (?:{_SCHEME} | {_HOST_WITH_QUERY}) {_PATH} | {_EMAIL})
      | (?P<tag> {_TAG})
      | (?P<entity> {_ENTITY})
      | (?P<layout> {_LEADER} | {_LITERAL_BLOCK})
      | (?P<word> {_BLANK} | {_OPAQUE})
      | (?P<point> {_COMMENT} | {_EMOJI} | {_CONTROLS} | {_MARKERS})
      | (?P<stars> {_STARS}))
        """,
        FLAGS,
    )


_NAME = r"[A-Za-z\d]++"
_AHEAD = r"[A-Za-z\d\-]{0,40}?"
_HANDLE = r"[@\#][A-Za-z]\w*+"
_POWER = r"(?:[A-Za-z]{1,2}+|\d++) (?:\p{No}++[A-Z]*+)++"  # m², H₂O
_FILE_PATH = rf"(?:[A-Za-z]:\\|[~.]{{0,2}}/) {_NAME} (?:[_.\\/\-]{_NAME})++"
_SERIAL = rf"(?={_AHEAD}(?:\d{{3}}-?[A-Z]|[A-Z]-?\d{{3}})) {_NAME} (?:-\d[A-Za-z\d]*+)*+"  # ZX9000071
_JOINED = rf"""
    (?={_AHEAD}(?:[A-Za-z\d]_[A-Za-z\d]|[A-Za-z\d]{{2}}\.[a-z]{{2,5}}\b))   # snake_case, notes.txt, example.org
    {_NAME} (?:[_./\-]{_NAME})++
"""
_QUALIFIED = r"""
    (?=\w++(?:::|\.\w++\.\w) | [\w.]{0,80}?(?:[a-z][A-Z]|\.[A-Z]{2})) # and not two sentences that lack a space
    [A-Za-z]\w++ (?:(?:\.|::)[A-Za-z]\w++)++                          # Tools.ModuleHelper, std::vector
"""
_ARGUMENTS = r"\((?:[^()\n]|" * 4 + r"\([^()\n]{0,200}+\)" + r"){0,200}+\)" * 4  # nested
_CELL = r"\$?[A-Z]{1,3}+\$?\d++"
_FORMULA = rf"""(?<![=<>!\w]) =(?=[A-Z$(])                               # =SUM(A1:B3)*2
    (?: (?:[A-Z][A-Z\d._]*+)? {_ARGUMENTS} | {_CELL} | (?<=[\-+*/^&])\d++(?:\.\d++)? | [\-+*/^&:](?=[A-Z\d$(]) )++"""
_CELLS = rf"{_CELL}:{_CELL} | (?=[A-Z]{{0,3}}\$) {_CELL}"
_SIGNS = r"""(?<![^\s("'“„]) [\#*=<>|^@\\]{1,3}+ (?![^\s)"'”“.,]) | \#\d(?!\d) | \$1(?![.,]?\d) | \*\.[\w*]++"""
# Not so in 3-5, 5 -10, 5%-10%, 3年-5年 or COVID-19.
_MINUS = rf"""(?<![^\s(\[=:;,/<>"'“„‘«{UNSPACED}]) (?<!\d(?:\s|[{UNSPACED}]{{1,2}})) [\-−–]"""
SIGN = regex.compile(_MINUS, FLAGS)
_AMOUNT = rf"{_MINUS} \p{{Sc}} {NUMBER} | (?<=[\s(=<>]) \.\d++"  # -$5, .5
_LABELLED = r"(?:\d{1,4}+(?![AP]M)[A-Z]{1,3}+ | [A-Z]{2,8}+-\d{1,4}+) (?![A-Za-z\d]|[.,]\d)"  # 4K, UTF-8
_LONE_LETTER = r"(?<=\p{Ll}\x20\(?) [B-HJ-Z] (?![\w\-'’&+\#/]|\.\s?\p{Lu})"  # column E, but not an initial
_NAMES = "|".join((_HANDLE, _POWER, _FILE_PATH, _SERIAL, _JOINED, _CELLS, _QUALIFIED, _LABELLED, _LONE_LETTER))
# Fractions, dates, versions and addresses, which have no one value.
_FIGURES = r"""\d++(?:/\d++)++ | \d++(?:-\d++){2,}+ | \d++(?::\d++){2,}+
    | (?!\d{1,3}(?:\.\d{3})++(?!\.?\d)) \d++(?:\.\d++){2,}+"""
# The last dot of "p.m." may end the sentence too.
_HALF_DAY = r"\s?(?:[AP]M | [AaPp]\.\s?[Mm](?:\.(?!\s*+$|\s++\p{Lu}))? | pm | (?P<am>am)) (?!\w)"
_TIME = rf"(?:1[0-2]|0?[1-9]) (?:[:.][0-5]\d)? {_HALF_DAY} | (?:[01]?\d|2[0-4])[:h][0-5]\d (?!\d)"


@cache
def legible_pattern() -> Any:
    """What a model may well copy rightly by itself."""
    return regex.compile(
        rf"""
        {_MAY_BEGIN} (?:
        (?P<name> {_FORMULA} | {_SIGNS} | {_AMOUNT})
      | (?<![\p{{L}}\d--[{UNSPACED}]]) (?:
            (?P<name> (?<![_.\\/\-]) (?:{_NAMES}))
          | (?P<name> {_FIGURES})
          | (?P<time> {_TIME})
          | (?P<identifier> {IDENTIFIER.pattern}) (?!{IN_WORD}))
      | (?P<number> (?:{_MINUS})? {NUMBER} (?:[百千]?[万萬亿億])?))
        """,
        FLAGS,
    )


def _quick_look(pattern: str) -> Callable[[str], object]:
    """Its `search`. For ASCII that is the standard library's, which takes a fraction of the time."""
    in_ascii = pattern.replace(r"\p{L}\p{M}", "A-Za-z").replace(r"\p{N}", "0-9")
    anywhere, quick = regex.compile(pattern).search, re.compile(in_ascii).search
    return lambda text: quick(text) if text.isascii() else anywhere(text)


may_have_span = _quick_look(
    r"""[^\p{L}\p{M}\d\x20,.;:!?'"()\-‘’“”，、。！？]|[ℹ\u20e3]|(?i:www\.|mailto:)"""
    r"|^(?:(?!\x20\w)\W|\x20?\w{1,3}[.)])|\W[\-:]\S|\W:|\.\x20?\.|--|\w{40}"
)
may_have_legible = _quick_look(r"[\p{N}@#_/\\=<>|^*$]|[.:][A-Za-z]|\w[A-Z]|[ (][B-Z]\b")
"""Far quicker than the others, and most text has neither."""

BLOCK = regex.compile(
    "address|article|aside|blockquote|body|br|caption|d[dlt]|details|div|figcaption|figure|footer|form|h[1-6r]|head|"
    "header|html|li|main|nav|[ou]l|option|p|pre|section|summary|table|t(?:body|foot|head|[dhr])|title"
)
"""The names of the tags at which a sentence ends."""
