import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import texts

from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.words import SPLITTERS

ANALYZER = Analyzer("unicode", lowercase=True, skip_links=True)
PIECES = [
    *("@", "_", ".", ":", "u/", "<:", ":12>", "&4", "§c", "^1", "{FF0000}", "www.", ".net", "/", "**", " ", " ", "'"),
    *("idiot", "Idiot", "1d10t", "id", "iot", "a", "99", "İ", "Σ", "غَبِيٌّ", "ـ", "שָׁלוֹם", "?", ",", "!", "oooo"),
]
chat = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def read(text):
    return [(word.text, text[word.start : word.end]) for word in ANALYZER.words(Post(text))]


@pytest.mark.parametrize(
    "link",
    [
        "https://example.com/idiot?x=1&y=(2)",
        "WWW.example.org/дурак",
        "example.it/moron",
        "jerk@example.org",
        "<@!1234>",
        "<@U024BE7LH>",
        "&4https://example.com/idiot",
    ],
)
def test_a_link_is_no_word(link):
    assert ANALYZER.word_texts(Post(f"See {link}, Fool ({link}).")) == ["see", ",", "fool", "(", ")", "."]


def test_chinese_ends_a_link():
    assert ANALYZER.word_texts(Post("@user你 http://example.com傻")) == ["@", "user", "你", "傻"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("@dick_hansen", "@ dick hansen"),
        ("@dumb.fool99", "@ dumb fool 99"),
        ("@StupidSexyFlanders", "@ Stupid Sexy Flanders"),
        ("@BIGIdiot @sTuPiD @1d10t", "@ BIG Idiot @ sTuPiD @ 1d10t"),
        ("@fool@social.example", "@ fool social example"),
        ("u/some_name", "u / some name"),
        (":short_code::big_fool:", ": short code : : big fool :"),
        ("<a:dumb_cat:1234>", ": dumb cat :"),
        ("<@idiot>", "< @ idiot >"),
        ("bare.net", "bare net"),
        ("&4word §cword§r ^1word {FF0000}word &l&cword&r &#ff0000word ~r~word", "word " * 7),
        ("**big fool** *pig* sh** f*ck", "** big fool ** * pig * sh** f*ck"),
        ("&4@big_fool", "@ big fool"),
    ],
)
def test_names_and_coloured_words_are_read_at_their_own_offsets(text, words):
    assert read(text) == [(word.lower(), word) for word in words.split()]


@pytest.mark.parametrize(
    ("text", "word"), [("i&4d&6i§ao&bt", "idiot"), ("حِمَارٌ", "حمار"), ("غبـــي", "غبي"), ("שָׁלוֹם", "שלום")]
)
def test_what_is_dropped_from_a_word_is_within_its_offsets(text, word):
    assert read(text) == [(word, text)]


@pytest.mark.parametrize(
    "text",
    [
        "you idiot.it is bad, b@stard, f@@k, fool.and/or note:idiot: at 10:30:15",
        "R&D, Q&A, AT&T, r&b, rock&roll, B&Bs, this &amp; that",
        "x^2 + 10^6m in §12 and § 3a",
    ],
)
def test_prose_is_split_as_it_is_written(text):
    assert ANALYZER.words(Post(text)) == Analyzer("unicode", lowercase=True).words(Post(text))


@pytest.mark.parametrize("splitter", ["unicode", "regex", "whitespace"])
@given(chat)
def test_without_skip_links_the_words_are_the_splitters_own(splitter, text):
    assert Analyzer(splitter).words(Post(text)) == SPLITTERS[splitter](text)


@pytest.mark.parametrize(
    "analyzer",
    [
        ANALYZER,
        Analyzer("unicode", lowercase=True, skip_links=True, disguisable=["idiot", "غبي"]),
        Analyzer("whitespace", lowercase=True),
        Analyzer("regex", skip_links=True, disguisable=["idiot"]),
    ],
)
@given(texts | chat)
def test_words_are_in_order_and_the_same_without_offsets(analyzer, text):
    words = analyzer.words(Post(text))
    bounds = [bound for word in words for bound in (word.start, word.end)]
    assert bounds == sorted(bounds)
    assert all(word.text and word.start < word.end <= len(text) for word in words)
    assert analyzer.word_texts(Post(text)) == [word.text for word in words]


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("an idiot.he/she knows", "idiot"),
        ("an idiot.it/that is wrong", "idiot"),
        ("you &cocksucker", "cocksucker"),
        ("f!ck this", "fuck"),
        ("f@ck this", "fuck"),
        ("you wh%re", "whore"),
    ],
)
def test_abuse_that_looks_like_a_link_a_code_or_punctuation_is_read(text, word):
    listed = ["idiot", "cocksucker", "fuck", "whore"]
    assert word in Analyzer("unicode", skip_links=True, disguisable=listed).word_texts(Post(text))
