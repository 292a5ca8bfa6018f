"""The patterns of what must come through a translation as it is. None takes more than linear time."""

import regex

from dragoman.text.words import NUMBER, UNSPACED

_FLAGS = regex.V1 | regex.VERBOSE

# Korean has spaces, but none before a particle.
_CLINGING = rf"{UNSPACED}\p{{Hangul}}"
_LETTER = rf"[\p{{L}}\p{{M}}\d--[{_CLINGING}]]"

LETTER = regex.compile(_LETTER, _FLAGS)
"""A letter or a digit that a space would part from the next word."""

_BRACES = r"\{ (?:[^{}\n]++|" * 5 + r"\{[^{}\n]*+\}" + r")*+ \}" * 5  # nested, as in an ICU plural
# After a number, the sign is a percentage's (5%-ige, 20 %d'entre) unless it plainly is not.
_PLACEHOLDER = rf"""
    %[A-Z][A-Z_\d]{{2,80}}+% | %%
  | (?:(?<!\d[\x20\u00a0\u202f]?) | (?<=%L?\d\d?\x20?) | (?<!\d)(?!%-?[\p{{L}}'’]{{2}}) | (?=%[sd@](?![\p{{L}}'’])))
    %(?:\d{{1,2}}\$|\(\w{{1,80}}\))? [-+\#0']{{0,3}} (?:\d{{1,3}}|\*)? (?:\.(?:\d{{1,3}}|\*))? (?:hh?|ll?|[zjtL])?
        [sdiufFxXeEgGocprtv@]
  | (?<!(?<!%L?\d?)\d) (?: (?P<numbered>%L?\d{{1,2}}+(?![.,]?\d)) | %[A-Za-z](?![a-z]) )
  | [$%\#]? {_BRACES}
  | \$[A-Z_][A-Z_\d]{{1,80}}+ (?!\p{{Ll}}) | (?<!{_LETTER}) \$[a-z][A-Za-z_\d]{{0,80}}+
"""
# "a<b and c>d" is no tag.
_TAG = r"""
    <(?!(?<=\w<)\w++\s[^<>=/]*+>\w) (?P<closing>/)? (?P<name>[A-Za-z][\w:.\-]{0,80}+|\d{1,3}+)
    (?:\s(?:"[^"]*+"|='[^'<]*+'|[^<>"])*+)? /?>
"""
# A backtick also serves as an apostrophe, and as an opening quote.
_CODE = rf"""
    (?<!{_LETTER}|`) (?P<ticks>`{{1,3}}+) (?:[^`\n]++|(?!(?P=ticks))`)++ (?!(?<=\s)`++\w) (?P=ticks)
  | <(?i:(?P<element>code|kbd|script|style) \b[^<>]*+> (?:[^<]++|<(?!/?(?P=element)\b))*+ </(?P=element)>)
"""
# Letters that cling belong to an address only where a part of its path begins.
_ADDRESS = rf"""
    (?: (?<![A-Za-z\d]) (?i:[a-z][a-z\d+]{{1,20}}+(?:-[a-z]{{1,20}}+)?://|www\.|mailto:)
      | (?<![A-Za-z\d.\-/]) (?:[a-z\d\-]{{1,63}}+\.){{1,5}}+ [a-z]{{2,6}}+ (?=/[\w/.\-]{{0,200}}+[?\#%]\w) )
    (?:[^\s<>"`“”«»\p{{Cc}}\uff01-\uff60{_CLINGING}]|(?<=[/=\#_])[\p{{L}}&&[{_CLINGING}]]++)++
  | (?<![\w.+\-%--[{_CLINGING}]]) [\w.+\-%--[{_CLINGING}]]{{1,64}}+ (?:'{_LETTER}{{1,64}}+)?
    @ [{_LETTER}\-]{{1,63}}+ (?:\.[{_LETTER}\-]{{1,63}}+)++
"""
# As typed in a program's string, but not in C:\new.
_ESCAPE = r"""\\(?=n|[rt](?![a-z])) (?<!(?:\b[A-Za-z]:(?=\\)|\\[^nrt\s"'])\S{1,200}) [nrt]"""

PLACEHOLDER = regex.compile(_PLACEHOLDER, _FLAGS)
TAG = regex.compile(_TAG, _FLAGS)

SPAN = regex.compile(
    rf"""
    (?P<word> {_CODE} | {_PLACEHOLDER} | <[^\s<>]{{1,64}}?(?:@|://)[^\s<>]++> | (?<!\w)_{{3,}}+(?!\w))
  | (?P<address> {_ADDRESS})
  | (?P<tag> {_TAG})
  | (?P<entity> &(?:[A-Za-z]\w{{1,30}}+|\#\d{{1,7}}+|\#[xX][\da-fA-F]{{1,6}}+);)
  | (?P<point> <!--(?:[^<\-]++|<(?!!--)|-(?!->))*+--> | <[!?][^<>]++>
      | (?:[\p{{Extended_Pictographic}}\p{{Regional_Indicator}}\p{{Emoji_Modifier}}]|[\d\#*](?=\ufe0f?\u20e3))
        [\p{{Extended_Pictographic}}\p{{Regional_Indicator}}\p{{Emoji_Modifier}}\u200d\ufe0e\ufe0f\u20e3\U000e0020-\U000e007f]*+
      | [\p{{Cc}}\ufffd\u2047--[\t\n\v\f\r\x85]]++ | {_ESCAPE}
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
          | (?:[A-Za-z]{{1,2}}+|\d++) (?:\p{{No}}++[A-Z]*+)++
          | (?:[A-Za-z]:\\|[~.]{{0,2}}/){_NAME}(?:[_.\\/\-]{_NAME})++
          | (?=[A-Za-z\d\-]{{0,40}}?(?:\d{{3}}-?[A-Z]|[A-Z]-?\d{{3}})) {_NAME}(?:-\d[A-Za-z\d]*+)*+
          | (?=[A-Za-z\d\-]{{0,40}}?(?:[A-Za-z\d]_[A-Za-z\d]|[A-Za-z\d]{{2}}\.[a-z]{{2,5}}\b))
            {_NAME}(?:[_./\-]{_NAME})++))
      | (?P<number> {NUMBER}))
    """,
    _FLAGS,
)
"""What a model may well copy rightly by itself: handles, m², paths, file names, domains, serial numbers, numbers."""

MAY_HAVE_SPAN = regex.compile(
    r"""[^\p{L}\p{M}\d\x20,.;:!?'"()\-‘’“”，、。！？]|[ℹ\u20e3]|(?i:www\.|mailto:)|^(?:\W|\w{1,3}[.)])"""
)
MAY_HAVE_LEGIBLE = regex.compile(r"[\p{N}@#_/\\]|\.[a-z]")
"""Far quicker than SPAN and LEGIBLE, and most text has neither."""

BLOCK = regex.compile(
    "address|article|aside|blockquote|body|br|caption|d[dlt]|details|div|figcaption|figure|footer|form|h[1-6r]|head|"
    "header|html|li|main|nav|[ou]l|option|p|pre|section|summary|table|t(?:body|foot|head|[dhr])|title"
)
"""The names of the tags at which a sentence ends."""
