"""markdown-it's parser, with rules that note where each inline token stands. It knows only the lines of its blocks."""

from collections.abc import Callable

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline

Rule = Callable[[StateInline, bool], bool]


def _noting_range(rule: Rule) -> Rule:
    """The rule's last token gets the `range` of all that the rule has read."""

    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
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
        end, tokens = state.pos, reversed(state.tokens)
        while end > start:
            token = next(tokens)
            token.meta["range"] = end - len(token.content), end
            end -= len(token.content)
        return True

    return noting


def _parser() -> MarkdownIt:
    # Joining tokens would lose their ranges. A reference's definition is not shown, but "[Ann]: idiot" in chat is.
    parser = MarkdownIt("commonmark").enable("strikethrough").disable(["text_join", "fragments_join", "reference"])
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
