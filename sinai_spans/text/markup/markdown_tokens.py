"""markdown-it's parser, with rules that note where each inline token stands. It knows only the lines of its blocks."""

import re
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

Rule = Callable[[StateInline, bool], bool]
# A label with brackets at most two deep within it, as in a linked image. The parser is very slow on deeper ones.
_LABEL_TEXT = r"[^\[\]\\]++|\\."
_LABEL = re.compile(rf"\[(?:{_LABEL_TEXT}|\[(?:{_LABEL_TEXT}|\[(?:{_LABEL_TEXT})*+\])*+\])*+\]", re.DOTALL)
_DEFINES_A_LINK = re.compile(r"\[[^\]]+\]:[ \t]*<?(?:[A-Za-z]+://|mailto:|www\.|[./#])")


def _noting_range(rule: Rule) -> Rule:
    """The rule's last token gets the `range` of all that the rule has read."""

    def noting(state: StateInline, silent: bool) -> bool:
        start = state.pos
        count = len(state.tokens)
        if not rule(state, silent):
            return False
        if len(state.tokens) > count:
            state.tokens[-1].meta["range"] = start, state.pos
        return True

    return noting


def _noting_label(rule: Rule, opening: str) -> Rule:
    """A link's or an image's last token also gets the range of the `label`, which is the part that is read."""
    noting_range = _noting_range(rule)

    def noting(state: StateInline, silent: bool) -> bool:
        label_start = state.pos + len(opening)
        if not state.src.startswith(opening, state.pos) or not _LABEL.match(state.src, label_start - 1):
            return False
        if not noting_range(state, silent):
            return False
        if not silent:
            state.tokens[-1].meta["label"] = label_start, state.md.helpers.parseLinkLabel(state, label_start - 1)
        return True

    return noting


def _noting_signs(rule: Rule) -> Rule:
    """Each sign of emphasis is a token. The parser pairs them later, and they keep their ranges."""

    def noting(state: StateInline, silent: bool) -> bool:
        start = state.pos
        if not rule(state, silent):
            return False
        end = state.pos
        tokens = reversed(state.tokens)
        while end > start:
            token = next(tokens)
            token.meta["range"] = end - len(token.content), end
            end -= len(token.content)
        return True

    return noting


def _link_definition(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """CommonMark takes "[Ann]: idiot" for a definition too, but in chat that is what someone said."""
    start = state.bMarks[line] + state.tShift[line]
    if not _DEFINES_A_LINK.match(state.src, start, state.eMarks[line]):
        return False
    return rules_block.reference(state, line, end_line, silent)


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("strikethrough")
    parser.disable(["text_join", "fragments_join"])  # Joining tokens would lose their ranges.
    parser.block.ruler.at("reference", _link_definition)
    rules = {
        "escape": _noting_range(rules_inline.escape),
        "entity": _noting_range(rules_inline.entity),
        "backticks": _noting_range(rules_inline.backtick),
        "autolink": _noting_range(rules_inline.autolink),
        "html_inline": _noting_range(rules_inline.html_inline),
        "link": _noting_label(rules_inline.link, "["),
        "image": _noting_label(rules_inline.image, "!["),
        "emphasis": _noting_signs(rules_inline.emphasis.tokenize),
        "strikethrough": _noting_signs(rules_inline.strikethrough.tokenize),
    }
    for name, rule in rules.items():
        parser.inline.ruler.at(name, rule)
    parser.parse("a")  # it prepares its rules on first use, which two threads must not do at once
    return parser


PARSER = _parser()
