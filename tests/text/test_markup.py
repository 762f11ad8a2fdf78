import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sinai_spans.spans import Detection, Span
from sinai_spans.text.masking import Mask, read_prose

RENDERER = MarkdownIt("commonmark").enable("strikethrough")
PIECES = [
    *("idiot", "you", " ", " ", "\n", "\n\n", "\r\n", "\t", "    ", "é", "\U0001f600", "\0", "\\", "\\*", "&amp;"),
    *("&#105;", "*", "**", "_", "~~", "||", "`", "```", "> ", "- ", "1. ", "# ", "[", "](http://a.b)", "![", "|"),
    *("---", ">!", "!<", "<b>", "</b>", "<p>", "</p>", "<code>", "</code>", "<blockquote>", "<!--", "-->", "<", ">"),
    "<a href='x'>",
]
ODD_PIECES = [
    "\xa0",
    "\u3000",
    "\x85",
    "\u2028",
    "\f",
    "\v",
    "\x1c",
    "\r",
    "]",
    "[a]: /b",
    "[a]",
    "=",
    "&#0;",
    "<![",
    "<?",
]
HTML_PIECES = [
    *(
        "idiot",
        "idiot",
        " ",
        "<",
        ">",
        "/",
        "=",
        "'",
        '"',
        "-",
        "!",
        "<!--",
        "-->",
        "--!>",
        "<!",
        "<?",
        "</",
        "<b",
        " a=",
    ),
    *("<script>", "</script", "</SCRIPT>", "<style>", "</style>", "<textarea>", "</textarea>", "<xmp>", "</xmp>"),
]
documents = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)


def words(text, markup, skip=()):
    return read_prose(text, markup, skip).text.replace("\0", "").split()


def masked(text, markup, *options):
    prose = read_prose(text, markup)
    ranges = [prose.in_source(*match.span()) for match in re.finditer("idiot", prose.text)]
    spans = tuple(Span(start, end, text[start:end], 1.0) for start, end in ranges)
    return Mask(*options).apply(Detection(text, True, 1.0, spans, markup=markup))


@pytest.mark.parametrize(
    ("markup", "text", "read"),
    [
        ("markdown", "an id**io**t, __you__ ~~x~~", "an idiot, you x"),
        ("markdown", "id||iot|| and >!this!<", "idiot and this"),
        ("markdown", '[a link](http://a.b/idiot "idiot") ![alt](x.png)', "a link alt"),
        ("markdown", "# Title #\n> - one\n> 2. two\n\n---", "Title one two"),
        ("markdown", "&#105;diot \\* <b>x</b>", "idiot * x"),
        ("markdown", "| a | b |\n|---|---|\n| c|d |", "a b c d"),
        ("markdown", "f*ck this sh*t", "f*ck this sh*t"),
        ("markdown", "<you idiot> [Ann]: idiot", "<you idiot> [Ann]: idiot"),
        ("markdown", "a f***ing a**hole", "a f***ing a**hole"),
        ("markdown", "**Hello**\n\n\xa0\n\n> \u3000\n\nidiot", "Hello idiot"),
        ("markdown", "See [the plot][idiot].\n\n[idiot]: https://a.b/", "See the plot."),
        ("markdown", "[Ann]: id**io**t\n\n[idiot]: https://a.b/", "[Ann]: idiot [idiot]: https://a.b/"),
        ("markdown", "[![alt](a.png)](http://a.b/idiot) ![![![![", "alt ![![![!["),
        ("markdown", "a <!-- b --!>idiot<!-- -->", "a idiot"),
        ("html", "<!-->you <!--->big <!-- a --!>idiot<!-- -->", "you big idiot"),
        ("html", "<script>x</script y>id<script></script>iot", "idiot"),
        ("html", "<script><!--<script></script><!--</script>idiot-->", "idiot-->"),
        ("html", "<textarea><!--idiot--></textarea>", "<!--idiot-->"),
        ("html", "<svg><style><p>idiot</style>", "<p>idiot"),
        ("html", "<p>An id<b></b>iot.</p><p>Yes</p>", "An idiot. Yes"),
        ("html", '<a href="/idiot" title="a > b">x</a><!-- idiot --><script>idiot</script>', "x"),
        ("html", "&lt;b&gt; &#x69;diot &amp", "<b> idiot &"),
        ("html", "a < b, <b never closed idiot", "a < b, <b never closed idiot"),
    ],
)
def test_the_prose_is_what_a_reader_sees(markup, text, read):
    assert words(text, markup) == read.split()


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("markdown", "> quoted\nown `code` words\n```py\ncode\n```"),
        ("html", "<blockquote>quoted <blockquote>twice</blockquote> on</blockquote>own <code>code</code> words"),
    ],
)
def test_each_part_is_skipped_only_on_request(markup, text):
    assert words(text, markup, ["code", "quotes"]) == ["own", "words"]
    assert "code" in words(text, markup, ["quotes"]) and "quoted" in words(text, markup, ["code"])


@pytest.mark.parametrize(
    ("markup", "text", "options", "result"),
    [
        ("html", "<p>An id<b>io</b>t &amp; co</p>", (), "<p>An **<b>**</b>* &amp; co</p>"),
        ("html", "<i>&#105;diot</i>", ("placeholder", "<gone>"), "<i>&lt;gone&gt;</i>"),
        (
            "markdown",
            "an **idiot** [idiot](http://a.b/idiot)",
            ("character", "x"),
            "an **xxxxx** [xxxxx](http://a.b/idiot)",
        ),
        ("markdown", "an idiot, `idiot`", (), r"an \*\*\*\*\*, `*****`"),
        ("markdown", "an id**io**t", ("character", "x"), "an xx**xx**x"),
        ("markdown", r"*you \idiot", (), r"*you \\\*\*\*\*\*"),
        ("markdown", "idiot(s)", ("placeholder",), r"\[removed\](s)"),
    ],
)
def test_a_mask_changes_only_text(markup, text, options, result):
    assert masked(text, markup, *options) == result


@given(documents, st.sampled_from(["markdown", "html"]), st.sampled_from([(), ("code", "quotes")]))
def test_each_letter_leads_back_to_its_place(text, markup, skip):
    prose = read_prose(text, markup, skip)
    places = [prose.in_source(at, at + 1) for at, character in enumerate(prose.text) if character.isalpha()]
    assert places == sorted(set(places))
    assert [text[start:end].replace("&#105;", "i") for start, end in places] == list(filter(str.isalpha, prose.text))


@given(st.lists(st.sampled_from(PIECES + ODD_PIECES + HTML_PIECES) | st.text(max_size=2), max_size=16).map("".join))
@pytest.mark.parametrize("markup", ["markdown", "html"])
def test_no_markup_raises(markup, text):
    prose = read_prose(text, markup, ["code", "quotes"])
    assert all(0 <= edit.start <= edit.end <= len(text) for edit in prose.edits)
    assert "idiot" not in read_prose(masked(text, markup), markup).text


@given(st.lists(st.sampled_from(HTML_PIECES), max_size=12).map("".join))
def test_html_shows_what_an_html5_tokenizer_shows(text):
    etree = pytest.importorskip("lxml.etree")
    if etree.LIBXML_VERSION < (2, 14):
        pytest.skip("libxml2 follows HTML5 from version 2.14")
    page = etree.HTML(f"<body>start {text} end")
    shown = "".join(page.xpath("//text()[not(parent::script or parent::style)]"))
    read = read_prose(f"start {text} end", "html").text
    if shown.endswith(" end"):
        assert "".join(read.split()) == "".join(shown.split())
    else:  # A browser drops what never ends, but here it is read.
        assert "".join(read.split()).startswith("".join(shown.split()))


@given(documents)
def test_a_mask_keeps_the_tags_of_html_and_hides_the_word(text):
    result = masked(text, "html")
    assert "idiot" not in read_prose(result, "html").text
    assert re.findall("[<>]", result) == re.findall("[<>]", text)


@given(documents)
def test_a_mask_adds_no_structure_to_markdown(text):
    before, after = (re.findall(r"<(\w+)", RENDERER.render(each)) for each in (text, masked(text, "markdown")))
    emphasis = {"em", "strong", "s"}
    assert [tag for tag in after if tag not in emphasis] == [tag for tag in before if tag not in emphasis]
    assert len(after) <= len(before)
