"""markdown-it, made to tell where in the file it found each thing."""

from collections.abc import Iterator
from functools import cache, partial

from markdown_it import MarkdownIt
from markdown_it.parser_inline import RuleFuncInlineType
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.html_block import HTML_SEQUENCES
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.dollarmath.index import math_block_dollar
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from dragoman.errors import DragomanError

MAX_LISTS = 40
"""How deep lists may nest. Each is two levels to the parser, which would skip the rest of a deeper file in silence."""

MAX_FORMULA = 200
"""The lines in which a formula must end. Otherwise each $$ that is never closed would be followed to the file's end."""


def parse_blocks(text: str, env: EnvType, name: str) -> list[Token]:
    """Leaves the references in `env`, and under `columns` where the innermost block begins on each line."""
    env.update(columns={}, name=name)
    return _parser().parse(text, env)


def parse_inline(text: str, start: int, end: int, env: EnvType) -> Iterator[tuple[Token, int, int]]:
    """Each token that is not spelt as it reads, with its start and end. Between them lies plain text."""
    parser = _parser()
    for token in parser.inline.parse(text[start:end], parser, env, []):
        if token.type not in ("text", "softbreak") and "span" in token.meta:
            left, right = token.meta["span"]
            # Strong emphasis takes over the inner token of each two.
            yield token, start + left - (token.type == "strong_open"), start + right + (token.type == "strong_close")


def as_html(text: str, env: EnvType) -> str:
    parser = _parser()
    env = {"references": env.get("references", {})}  # without the count of each footnote's uses, which would show
    tokens = parser.inline.parse(text, parser, env, [])
    for token in tokens:
        token.type = "text" if token.type == "text_special" else token.type
    return parser.renderer.render([Token("inline", "", 0, children=tokens)], parser.options, env)


def starts_html(line: str) -> bool:
    """Whether a line begins a block of HTML whatever follows its first tag."""
    return any(start.match(line) for start, _, interrupts in HTML_SEQUENCES if interrupts)


@cache
def _parser() -> MarkdownIt:
    options = {"tasklists": True, "alerts": True, "strikethrough_single_tilde": True, "maxNesting": 2 * MAX_LISTS + 10}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable("inline")
    parser.use(front_matter_plugin).use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    parser.use(
        dollarmath_plugin,
        allow_labels=False,
        allow_space=False,
        allow_digits=False,
        allow_blank_lines=False,
        double_inline=True,
    )
    formula = math_block_dollar(allow_labels=False, allow_blank_lines=False)
    parser.block.ruler.at(
        "math_block", lambda state, line, end, silent: formula(state, line, min(end, line + MAX_FORMULA), silent)
    )
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # a target is kept, whatever its scheme
    parser.block.ruler.before(parser.block.ruler.get_all_rules()[0], "column", _note_column)
    ruler = parser.inline.ruler
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name != "text":
            ruler.at(name, partial(_note_span, name, rule))
    return parser


def _note_column(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    if state.level > 2 * MAX_LISTS:
        raise DragomanError(
            f"{state.env['name']}, line {line + 1}, has lists or quotes nested more than {MAX_LISTS} deep. "
            "Indent them less."
        )
    start = state.bMarks[line] + state.tShift[line]
    state.env["columns"][line] = start - state.src.rfind("\n", 0, start) - 1
    return False


def _note_span(name: str, rule: RuleFuncInlineType, state: StateInline, silent: bool) -> bool:
    start, count = state.pos, len(state.tokens)
    if not rule(state, silent):
        return False
    if silent or len(state.tokens) == count:
        return True
    last, end = state.tokens[-1], state.pos
    if name == "emphasis":  # a token for each character
        for position, token in enumerate(state.tokens[start - end :], start):
            token.meta["span"] = position, position + 1
    elif name == "link":
        opening = next(token for token in state.tokens[count : count + 2] if token.type == "link_open")
        opening.meta["span"] = start, start + 1
        last.meta["span"] = state.md.helpers.parseLinkLabel(state, start, True), end
    elif name == "autolink":  # an open, the address and a close become one token
        last.type, last.nesting, last.content = "code_inline", 0, state.tokens[-2].content
        last.meta["span"] = start, end
    else:
        last.meta["span"] = start, end
    return True
