"""The patterns of what must come through a translation as it is. None takes more than linear time."""

import regex

from dragoman.text.words import NUMBER, UNSPACED

_FLAGS = regex.V1 | regex.VERBOSE

# Korean has spaces, but none before a particle.
_CLINGING = rf"{UNSPACED}\p{{Hangul}}"
_LETTER = rf"[\p{{L}}\p{{M}}\d--[{_CLINGING}]]"

LETTER = regex.compile(_LETTER, _FLAGS)
"""A letter or a digit that a space would part from the next word."""

# Placeholders
_VARIABLE = r"%[A-Z][A-Z_\d]{2,80}+%"  # %PATH%
# After a number, the sign is a percentage's (5%-ige, 20 %d'entre) unless it plainly is not.
_NO_PERCENTAGE = r"""(?:
    (?<!\d[\x20\u00a0\u202f]?)          # no number before it
  | (?<=%L?\d\d?\x20?)                  # that number is a placeholder's: %1 %s
  | (?<!\d) (?!%-?[\p{L}'’]{2})         # a space before it, and no word after
  | (?=%[sd@] (?![\p{L}'’]))            # the commonest three, standing alone
)"""
_PRINTF = r"""
    %(?:\d{1,2}\$|\(\w{1,80}\))?        # which argument
    [-+\#0']{0,3} (?:\d{1,3}|\*)?       # flags and width
    (?:\.(?:\d{1,3}|\*))?               # precision
    (?:hh?|ll?|[zjtL])? [sdiufFxXeEgGocprtv@]
"""
_QT_OR_DATE = r"(?<!(?<!%L?\d?)\d) (?: (?P<numbered>%L?\d{1,2}+(?![.,]?\d)) | %[A-Za-z](?![a-z]) )"  # %1, %Y
_BRACES = r"\{ (?:[^{}\n]++|" * 5 + r"\{[^{}\n]*+\}" + r")*+ \}" * 5  # nested, as in an ICU plural
_SHELL = rf"\$[A-Z_][A-Z_\d]{{1,80}}+ (?!\p{{Ll}}) | (?<!{_LETTER}) \$[a-z][A-Za-z_\d]{{0,80}}+"  # $HOME, $user
_PLACEHOLDER = rf"{_VARIABLE} | %% | {_NO_PERCENTAGE} {_PRINTF} | {_QT_OR_DATE} | [$%\#]? {_BRACES} | {_SHELL}"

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
    (?<!{_LETTER}|`) (?P<ticks>`{{1,3}}+) (?:[^`\n]++|(?!(?P=ticks))`)++ (?!(?<=\s)`++\w) (?P=ticks)
  | <(?i:(?P<element>code|kbd|script|style) \b[^<>]*+> (?:[^<]++|<(?!/?(?P=element)\b))*+ </(?P=element)>)
"""
_STARS = r"\*{1,3}+ | ~~ | (?<!\w)__ | __(?!\w)"
_MARKERS = r"(?m:^) (?P<marker>(?:[ \t]*+ (?:[\-*+•‣▪–—] | >++ | \#{1,6}+ | \d{1,3}+[.)] | [a-z]\)) (?=[ \t]))++)"
_BLANK = r"(?<!\w)_{3,}+(?!\w)"  # to fill in

# Addresses
_SCHEME = r"(?<![A-Za-z\d]) (?i:[a-z][a-z\d+]{1,20}+(?:-[a-z]{1,20}+)?://|www\.|mailto:)"
_HOST_WITH_QUERY = r"(?<![A-Za-z\d.\-/]) (?:[a-z\d\-]{1,63}+\.){1,5}+ [a-z]{2,6}+ (?=/[\w/.\-]{0,200}+[?\#%]\w)"
# Letters that cling belong to an address only where a part of its path begins.
_PATH = rf"""(?:[^\s<>"`“”«»\p{{Cc}}\uff01-\uff60{_CLINGING}] | (?<=[/=\#_])[\p{{L}}&&[{_CLINGING}]]++)++"""
_IN_MAILBOX = rf"[\w.+\-%--[{_CLINGING}]]"
_LABEL = rf"[{_LETTER}\-]{{1,63}}+"
_EMAIL = rf"(?<!{_IN_MAILBOX}) {_IN_MAILBOX}{{1,64}}+ (?:'{_LETTER}{{1,64}}+)? @ {_LABEL} (?:\.{_LABEL})++"
_AUTOLINK = r"<[^\s<>]{1,64}?(?:@|://)[^\s<>]++>"

# Characters that are no text
_PICTURE = r"\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}"
_KEYCAP = r"[\d\#*](?=\ufe0f?\u20e3)"
_EMOJI = rf"(?:[{_PICTURE}] | {_KEYCAP}) [{_PICTURE}\u200d\ufe0e\ufe0f\u20e3\U000e0020-\U000e007f]*+"
_CONTROLS = r"[\p{Cc}\ufffd\u2047--[\t\n\v\f\r\x85]]++"
# As typed in a program's string, but not in C:\new.
_ESCAPE = r"""\\(?=n|[rt](?![a-z])) (?<!(?:\b[A-Za-z]:(?=\\)|\\[^nrt\s"'])\S{1,200}) [nrt]"""

PLACEHOLDER = regex.compile(_PLACEHOLDER, _FLAGS)
TAG = regex.compile(_TAG, _FLAGS)

SPAN = regex.compile(
    rf"""
    (?P<word> {_CODE} | {_PLACEHOLDER} | {_AUTOLINK} | {_BLANK})
  | (?P<address> (?:{_SCHEME} | {_HOST_WITH_QUERY}) {_PATH} | {_EMAIL})
  | (?P<tag> {_TAG})
  | (?P<entity> {_ENTITY})
  | (?P<point> {_COMMENT} | {_EMOJI} | {_CONTROLS} | {_ESCAPE} | {_MARKERS})
  | (?P<stars> {_STARS})
    """,
    _FLAGS,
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
LEGIBLE = regex.compile(
    rf"""
    (?<![\p{{L}}\d--[{UNSPACED}]]) (?:
        (?P<name> (?<![_.\\/\-]) (?:{_HANDLE} | {_POWER} | {_FILE_PATH} | {_SERIAL} | {_JOINED}))
      | (?P<number> {NUMBER}))
    """,
    _FLAGS,
)
"""What a model may well copy rightly by itself."""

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
