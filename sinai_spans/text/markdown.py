"""Where a post's Markdown is: CommonMark, with strikethrough, tables and the spoilers of Discord and Reddit."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection
from typing import Any

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from sinai_spans.text.edits import GAP, Character, Edit, Region, Structure
from sinai_spans.text.html import USUAL_TAGS, Tag, entities, find_tags, tag_edits

_MAY_HAVE_MARKUP = re.compile(r"[*_~`\[<>&\\|#=\t]|(?:\A|[\r\n])(?: {4}| *(?:[-+]|\d+[.)]))")
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_QUOTED = re.compile(r"[\s*+\d.)-]*>(?!!)")
_FENCE = re.compile(r"[^`~]*[`~]+\s*(?:[\w+#.-]+\s*\Z)?")  # with the name of the code's language
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s>|:-]+")
_CELL_BORDER = re.compile(r"(?<![\\|])\|(?!\|)")
_STARS_IN_A_WORD = re.compile(r"(?:(?<=[^\W_])|(?<=[^\W_]\*)|(?<=[^\W_]\*\*))\*+[^\W_]")
_ONLY_SIGNS = re.compile(r"[ \t>*_=+#`~.)0-9-]+")
_SPOILER_SIGN = re.compile(r"\|\||>!|!<")

Rule = Callable[[StateInline, bool], bool]
# A label with brackets at most two deep within it, as in a linked image. The parser is very slow on deeper ones.
_LABEL_TEXT = r"[^\[\]\\]++|\\."
_LABEL = re.compile(rf"\[(?:{_LABEL_TEXT}|\[(?:{_LABEL_TEXT}|\[(?:{_LABEL_TEXT})*+\])*+\])*+\]", re.DOTALL)
_DEFINES_A_LINK = re.compile(r"\[[^\]]+\]:[ \t]*<?(?:[A-Za-z]+://|mailto:|www\.|[./#])")


def parse_markdown(text: str, skip: Collection[str]) -> Structure:
    return _Reader(text, skip).read() if _MAY_HAVE_MARKUP.search(text) else Structure()


class _Content:
    """A block's content, from which the parser has cut the signs of lists and quotes, placed in the source again."""

    def __init__(self, content: str, source: str, lines: list[tuple[int, int]]) -> None:
        self.text = content
        self.placed: list[tuple[int, int, int]] = []  # each line's start in the source, and its content's range
        self._offsets: list[int] = []
        remaining = iter(lines)
        for match in re.finditer(r"[^ \t\n](?:[^\n]*[^ \t\n])?", content):
            for line_start, line_end in remaining:
                start = source.rfind(match[0], line_start, line_end)
                if start >= 0:
                    self.placed.append((line_start, start, start + len(match[0])))
                    self._offsets.append(match.start())
                    break

    def range(self, start: int, end: int) -> tuple[int, int]:
        return self._place(start), self._place(end - 1) + 1

    def _place(self, offset: int) -> int:
        index = max(bisect_right(self._offsets, offset) - 1, 0)
        _, start, end = self.placed[index]
        return min(start + max(offset - self._offsets[index], 0), end)


class _Reader:
    def __init__(self, text: str, skip: Collection[str]) -> None:
        self._source = text.replace("\0", "\ufffd")  # as the parser reads it
        self._skip = skip
        self._lines = [match.span(1) for match in _LINE.finditer(text)]
        self._found = Structure()
        self._tags: list[Tag] = []
        self._link_targets: set[object] = set()
        self._lines_with_content: set[int] = set()

    def read(self) -> Structure:
        environment: dict[str, Any] = {}
        for token in PARSER.parse(self._source, environment):
            lines = self._lines[slice(*token.map)] if token.map else []
            if token.type == "blockquote_open" and "quotes" in self._skip and lines:
                # CommonMark goes on quoting in a line that lacks the sign, but chat does not, and there a reply begins.
                self._add(*(Edit(*line, GAP) for line in lines if _QUOTED.match(self._source, *line)))
            elif token.type in ("fence", "code_block"):
                self._read_code(token, lines)
            elif token.type == "html_block":
                self._read_html_block(self._content(token, lines))
            elif token.type == "inline" and token.content:
                self._read_inline(token.children or [], self._content(token, lines), lines)
        for definition in environment.get("references", {}).values():
            if definition["href"] in self._link_targets:  # Chat shows one that no link uses.
                self._add(*(Edit(*line, GAP) for line in self._lines[slice(*definition["map"])]))
        for start, end in self._lines:  # such as rules, underlines and the ends of fences
            if start not in self._lines_with_content and _ONLY_SIGNS.fullmatch(self._source, start, end):
                self._add(Edit(start, end))
        self._add(*tag_edits(self._tags, len(self._source), self._skip))
        return self._found

    def _add(self, *edits: Edit) -> None:
        self._found.edits += edits

    def _content(self, token: Token, lines: list[tuple[int, int]]) -> _Content:
        content = _Content(token.content, self._source, lines)
        for line_start, start, _ in content.placed:
            self._lines_with_content.add(line_start)
            if line_start < start:
                self._add(Edit(line_start, start))
        return content

    def _read_code(self, token: Token, lines: list[tuple[int, int]]) -> None:
        start = lines[0][0]
        end = lines[-1][1]
        self._found.regions.append(Region(start, end, "code"))
        if "code" in self._skip:
            self._add(Edit(start, end, GAP))
        fence = _FENCE.match(self._source, *lines[0]) if token.type == "fence" else None
        if fence:
            self._add(Edit(*fence.span()))
        self._content(token, lines[1:] if token.type == "fence" else lines)

    def _read_html_block(self, content: _Content) -> None:
        self._found.regions.append(Region(*content.range(0, len(content.text.rstrip())), "html"))
        self._read_tags(content, 0, len(content.text))
        for entity in entities(content.text):
            start, end = content.range(entity.start, entity.end)
            self._add(entity._replace(start=start, end=end))

    def _read_tags(self, content: _Content, start: int, end: int) -> None:
        """Chat shows `<you idiot>` as it is typed, so only the usual tags count as tags."""
        for tag in find_tags(content.text[start:end]):
            is_comment = content.text.startswith("<!--", start + tag.start)
            if is_comment or (tag.name in USUAL_TAGS and not tag.has_loose_words):
                first, stop = content.range(start + tag.start, start + tag.end)
                self._tags.append(tag._replace(start=first, end=stop))

    def _read_inline(self, tokens: list[Token], content: _Content, lines: list[tuple[int, int]]) -> None:
        first_edit = len(self._found.edits)
        openers: list[Edit] = []
        for token in tokens:
            if token.type in ("link_open", "image"):
                self._link_targets.update(token.attrs.values())
            if "range" not in token.meta:
                continue
            start, end = content.range(*token.meta["range"])
            if token.type in ("em_open", "strong_open", "s_open"):
                openers.append(Edit(end - len(token.markup), end))
            elif token.type in ("em_close", "strong_close", "s_close"):
                self._add_emphasis(openers.pop(), Edit(start, start + len(token.markup)))
            elif token.type == "html_inline":
                self._read_tags(content, *token.meta["range"])
            elif "label" in token.meta:  # of a link or an image
                label_start, label_end = token.meta["label"]
                self._add(Edit(*content.range(token.meta["range"][0], label_start)))
                self._add(Edit(*content.range(label_end, token.meta["range"][1])))
            else:
                self._read_leaf(token, start, end)
        self._read_spoilers(lines[0][0], lines[-1][1], self._found.edits[first_edit:])
        if any(_TABLE_RULE.fullmatch(self._source, *line) for line in lines):
            self._read_table(lines)
        last = content.placed[-1][2]
        if "#" in self._source[last : lines[-1][1]]:  # which close a heading
            self._add(Edit(last, lines[-1][1]))

    def _read_leaf(self, token: Token, start: int, end: int) -> None:
        if token.type == "code_inline":
            self._found.regions.append(Region(start, end, "code"))
            if "code" in self._skip:
                self._add(Edit(start, end, GAP))
            else:
                self._add(Edit(start, start + len(token.markup)), Edit(end - len(token.markup), end))
        elif token.type == "text_special" and token.content != token.markup:  # an entity or an escape
            self._add(Character(start, end, token.content[:1]))
        elif token.type == "hardbreak":
            self._add(Edit(start, start + 1))
        elif token.markup == "autolink":
            self._add(Edit(start, start + 1), Edit(end - 1, end))

    def _add_emphasis(self, opener: Edit, closer: Edit) -> None:
        """The stars of "f*ck this sh*t" pair up by chance. They stand for letters, so they are left as text."""
        source = self._source
        are_within_words = all(_STARS_IN_A_WORD.match(source, sign.start) for sign in (opener, closer))
        if are_within_words and " " in source[opener.end : closer.start]:
            return
        self._found.emphasis.append((opener, closer))
        self._add(opener, closer)

    def _read_spoilers(self, start: int, end: int, edits: list[Edit]) -> None:
        signs = list(_SPOILER_SIGN.finditer(self._source, start, end))
        if len(signs) < 2:
            return
        code = self._found.regions[bisect_right(self._found.regions, start, key=lambda region: region.end) :]
        ranges = [edit[:2] for edit in edits] + [region[:2] for region in code]
        taken = {offset for first, stop in ranges for offset in range(first, stop)}
        waiting: dict[str, Edit] = {}  # each opener, by the sign that closes it
        for sign in signs:
            if sign.start() in taken:
                continue
            opener = waiting.pop(sign[0], None)
            if opener and opener.end < sign.start():
                self._add_emphasis(opener, Edit(*sign.span()))
            elif sign[0] != "!<":
                waiting["||" if sign[0] == "||" else "!<"] = Edit(*sign.span())

    def _read_table(self, lines: list[tuple[int, int]]) -> None:
        for start, end in lines:
            if _TABLE_RULE.fullmatch(self._source, start, end):
                self._add(Edit(start, end))
            else:
                bars = _CELL_BORDER.finditer(self._source, start, end)
                self._add(*(Edit(*bar.span(), "\n") for bar in bars))


def _noting_places(name: str, rule: Rule) -> Rule:
    """The parser's tokens have no offsets, so each rule's last token gets the `range` of all that the rule has read.

    That of a link or an image also gets the range of the `label`, which is the part that is read.
    """
    opening = {"link": "[", "image": "!["}.get(name)

    def noting(state: StateInline, silent: bool) -> bool:
        start = state.pos
        count = len(state.tokens)
        if opening and not (state.src.startswith(opening, start) and _LABEL.match(state.src, start + len(opening) - 1)):
            return False
        if not rule(state, silent):
            return False
        if name in ("emphasis", "strikethrough"):  # Each sign is a token, which keeps its range when they are paired.
            end = state.pos
            tokens = reversed(state.tokens)
            while end > start:
                token = next(tokens)
                token.meta["range"] = end - len(token.content), end
                end -= len(token.content)
        elif len(state.tokens) > count:
            state.tokens[-1].meta["range"] = start, state.pos
            if opening:
                label_start = start + len(opening)
                state.tokens[-1].meta["label"] = label_start, state.md.helpers.parseLinkLabel(state, label_start - 1)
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
    for name, rule in zip(parser.inline.ruler.get_active_rules(), parser.inline.ruler.getRules(""), strict=True):
        if name not in ("text", "newline"):
            parser.inline.ruler.at(name, _noting_places(name, rule))
    parser.parse("a")  # it prepares its rules on first use, which two threads must not do at once
    return parser


PARSER = _parser()
