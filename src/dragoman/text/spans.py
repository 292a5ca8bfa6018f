"""The patterns of what must come through a translation as it is. None takes more than linear time."""

import regex

from dragoman.text.words import NUMBER, UNSPACED

_FLAGS = regex.V1 | regex.VERBOSE

_PLACEHOLDER = r"""
    (?<!\d) %(?:\d{1,2}\$|\(\w{1,80}\))? [-+\#0']{0,3} (?:\d{1,3}|\*)? (?:\.(?:\d{1,3}|\*))? (?:hh?|ll?|[zjtL])?
        [sdiufFxXeEgGocprtv@]
  | %% | (?<!\d) %L?\d{1,2}(?!\d)
  | [$%\#]? \{ (?:[^{}\n]|\{[^{}\n]{0,300}+\}){0,300}+ \}
  | \$[A-Z_][A-Z_\d]{1,80}+ (?!\p{Ll})
"""
_TAG = r"""
    <(?P<closing>/)? (?P<name>[A-Za-z][\w:.\-]{0,80}+|\d{1,3}+) (?:\s(?:"[^"]{0,5000}+"|'[^'<>]*+'|[^<>"])*+)? /?>
"""
# Letters of a script without spaces belong to an address only where a part of its path begins.
_ADDRESS = rf"""
    (?<![A-Za-z\d.+\-]) (?i:[a-z][a-z\d+.\-]{{1,20}}+://|www\.|mailto:)
        (?:[^\s<>"`“”«»\p{{Cc}}\uff01-\uff60{UNSPACED}]|(?<=[/=\#_])[\p{{L}}&&[{UNSPACED}]]++)++
  | (?<![\w.+\-%--[{UNSPACED}]]) [\w.+\-%--[{UNSPACED}]]{{1,64}}+ @ [A-Za-z\d\-]{{1,63}}+ (?:\.[A-Za-z\d\-]{{1,63}}+)++
"""

PLACEHOLDER = regex.compile(_PLACEHOLDER, _FLAGS)
TAG = regex.compile(_TAG, _FLAGS)

SPAN = regex.compile(
    rf"""
    (?P<word> `[^`\n]++` | <(?i:(code|kbd|script|style))\b[^<>]*+>[^<]*+</(?i:\2)> | {_PLACEHOLDER})
  | (?P<address> {_ADDRESS})
  | (?P<tag> {_TAG})
  | (?P<entity> &(?:[A-Za-z]\w{{1,30}}+|\#\d{{1,7}}+|\#[xX][\da-fA-F]{{1,6}}+);)
  | (?P<point> <[!?](?:--(?:[^<\-]|-(?!->))*+-->|[^<>]++>)
      | (?:[\p{{Extended_Pictographic}}\p{{Regional_Indicator}}\p{{Emoji_Modifier}}]|[\d\#*](?=\ufe0f?\u20e3))
        [\p{{Extended_Pictographic}}\p{{Regional_Indicator}}\p{{Emoji_Modifier}}\u200d\ufe0e\ufe0f\u20e3\U000e0020-\U000e007f]*+
      | [\p{{Cc}}\ufffd\u2047--[\t\n\v\f\r\x85]]++ | \\[nrt](?![a-z])
      | (?m:^)(?P<marker>(?:[ \t]*+(?:[\-*+•‣▪–—]|>++|\#{{1,6}}+|\d{{1,3}}+[.)]|[a-z]\))(?=[ \t]))++))
  | (?P<stars> \*{{1,3}}+ | ~~ | (?<!\w)__ | __(?!\w))
    """,
    _FLAGS,
)

_NAME = r"[A-Za-z\d]++"
LEGIBLE = regex.compile(
    rf"""
    (?<![\p{{L}}\d--[{UNSPACED}]]) (?:
        (?P<name> (?<![_.\\/\-]) (?: [@\#][A-Za-z]\w*+
          | (?:[A-Za-z]:\\|[~.]{{0,2}}/){_NAME}(?:[_.\\/\-]{_NAME})++
          | (?=[A-Za-z\d\-]{{0,40}}?(?:\d{{3}}-?[A-Z]|[A-Z]-?\d{{3}})) {_NAME}(?:-\d[A-Za-z\d]*+)*+
          | (?=[A-Za-z\d\-]{{0,40}}?(?:[A-Za-z\d]_[A-Za-z\d]|[A-Za-z\d]{{2}}\.[a-z]{{2,5}}\b))
            {_NAME}(?:[_./\-]{_NAME})++))
      | (?P<number> {NUMBER}))
    """.replace(NUMBER, NUMBER.replace(" ", r"\x20")),
    _FLAGS,
)
"""What a model may well copy rightly by itself: handles, paths, file names, domains, serial numbers and numbers."""

BLOCKS = frozenset(
    [
        "address",
        "article",
        "aside",
        "blockquote",
        "body",
        "br",
        "caption",
        "dd",
        "details",
        "div",
        "dl",
        "dt",
        "figcaption",
        "figure",
        "footer",
        "form",
        "h1",
        "h2",
        "h3",
        "h4",
        "h5",
        "h6",
        "head",
        "header",
        "hr",
        "html",
        "li",
        "main",
        "nav",
        "ol",
        "option",
        "p",
        "pre",
        "section",
        "summary",
        "table",
        "tbody",
        "td",
        "tfoot",
        "th",
        "thead",
        "title",
        "tr",
        "ul",
    ]
)
"""The tags at which a sentence ends."""
