import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import texts

from sinai_spans.spans import Post
from sinai_spans.text.analyzer import Analyzer
from sinai_spans.text.finder import WordFinder
from sinai_spans.text.letters import unusual_places

LISTED = [
    *("idiot", "stupid", "fuck", "shit", "moron", "ass", "asshole", "fool", "loser", "cunt", "dyke", "kike", "spic"),
    *("tranny", "penis", "puta", "sale", "dead", "idiota", "estúpido"),
    *("сука", "идиот", "дурак", "चूतिया", "غبي", "개새끼"),
]
PLAIN = Analyzer("unicode", lowercase=True, skip_links=True)


def analyzer(listed):
    return Analyzer("unicode", lowercase=True, skip_links=True, disguisable=listed)


ANALYZER = analyzer(LISTED)
DISGUISES = {
    "idiot": ["1d10t", "!d!ot", "i d i o t", "id.iot", "id i ot", "id_i_ot", "id\u200biot", "іdiоt", "ɪᴅɪᴏᴛ", "🅸🅳🅸🅾🆃"],
    "moron": ["M.O.R.O.N", "m o ron", "mo ron", "m-o-r-o-n", "ⓜⓞⓡⓞⓝ", "𝐦𝐨𝐫𝐨𝐧", "ｍｏｒｏｎ", "🇲 🇴 🇷 🇴 🇳", "🇲🇴🇷🇴🇳"],
    "asshole": ["@sshole", "a$$hole", "as.shole", "@$$h0le", "a**hole"],
    "fuck": ["f*ck", "f***", "f u c k", "🇫🇺🇨🇰", "f̶u̶c̶k̶", "fu ck"],
    "shit": ["sh**t", "sh*t", "s**t"],
    "stupid": ["stuuupid", "stúpid", "S T U P I D"],
    "estúpido": ["3stúpid0", "e s t u p i d o"],
    "сука": ["cyka", "с у к а", "сyкa", "су*а", "суууука"],
    "идиот": ["иди0т", "и.д.и.о.т"],
    "चूतिया": ["चू.ति.या"],
    "غبي": ["غبـــي", "غ ب ي"],
    "개새끼": ["개1새끼", "개 새 끼"],
}


def read(text, reader=ANALYZER):
    return [(word.text, text[word.start : word.end]) for word in reader.words(Post(text))]


@pytest.mark.parametrize(("word", "disguise"), [(word, one) for word, many in DISGUISES.items() for one in many])
def test_a_disguise_is_one_word_at_its_own_offsets(word, disguise):
    for after in "", "!", ", sir":
        assert read(f"\U0001f600 it's a {disguise}{after}")[2:4] == [("a", "a"), (word, disguise)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#CouncilIsStupid", "# council is stupid"),
        ("#councilisstupid", "# councilis stupid"),
        ("YourMayorIsAMoron", "your mayor is a moron"),
        ("you 🄲🄻🄾🅆🄽", "you clown"),
        ("傻*逼", "傻 逼"),
    ],
)
def test_words_that_run_together_or_are_styled_are_read_apart_and_plainly(text, words):
    assert ANALYZER.word_texts(Post(text)) == words.split()


@pytest.mark.parametrize(
    "text",
    [
        "Call 455 5417 about the A55, flight BA1770, for $5 or 45%.",
        "x = a**2 + f(*args); #include <a.h> // 0xF001",
        "J. R. R. Tolkien met Zoë and José in the U.S.A. at www.example.org",
        "Put a lid on it. The pen is mine, as she said. It's hit or miss.",
        "Привет, сор. Sooo good! a b c d e",
        "c l a s s i c #oxymoron #Scunthorpe #classic McDonald iPhone",
        "You *idiot*! IDIOT!!",
        "C'est trop salé. 🇫🇷🇩🇪 🇩🇪🇦🇩 🇺🇰 ℹ️ 10 m²",
        "می\u200cخواهم 今天天气很好。",
    ],
)
def test_ordinary_text_is_read_as_it_is_written(text):
    assert read(text) == read(text, PLAIN)


def test_a_star_too_many_is_assumed_only_for_the_commonest_words():
    fillers = [f"word{'x' * length}" for length in range(30)]
    reader = analyzer(["shit", *fillers, "crook", "cock", "shoot"])
    assert reader.word_texts(Post("sh**t c**k")) == ["shit", "cock"]


def test_accents_disguise_only_the_commonest_words():
    fillers = [f"word{'x' * length}" for length in range(300)]
    assert analyzer(["على", *fillers, "schon"]).word_texts(Post("so schön علي")) == ["so", "schön", "علي"]


@pytest.mark.parametrize("mention", ["@idiot", "@dumb_asshole", "@ssmith", "@StupidSexyFlanders", "&cmoron"])
def test_a_mention_is_no_disguise(mention):
    assert read(f"thanks {mention} for it") == read(f"thanks {mention} for it", PLAIN)


@pytest.mark.parametrize(
    ("text", "words"),
    [("&fuck", "& fuck"), ("l**t l**r", "l**t loser"), ("@assh0l3", "@ asshole"), ("@big_1d10t", "@ big idiot")],
)
def test_a_listed_word_is_not_cut(text, words):
    assert ANALYZER.word_texts(Post(text)) == words.split()


def test_an_ordinary_post_is_not_searched():
    post = "It's a fool's errand (they said), and the 2016 plan costs $5. Ты прав! 今天天气很好。"
    assert unusual_places(post.split()) == set()


def test_a_word_list_finds_the_same_disguises():
    finder = WordFinder(LISTED, optional_accents=True)
    for word, disguises in DISGUISES.items():
        for disguise in disguises:
            assert finder.find(f"so, {disguise}.") == [(4, 4 + len(disguise), word)]


@given(
    st.lists(texts | st.sampled_from([one for many in DISGUISES.values() for one in many]), max_size=6).map(" ".join)
)
def test_words_stay_in_order_and_none_is_lost(text):
    words = ANALYZER.words(Post(text))
    bounds = [bound for word in words for bound in (word.start, word.end)]
    assert bounds == sorted(bounds) and all(word.start < word.end <= len(text) for word in words)
    assert all(any(new.start < old.end and old.start < new.end for new in words) for old in PLAIN.words(Post(text)))
    assert ANALYZER.word_texts(Post(text)) == [word.text for word in words]


def test_the_shared_cases_are_read_at_the_marked_offsets(shared):
    """Misspellings and emoji are the model's to learn, and markup is the policy's."""
    cases = map(json.loads, (shared / "cases/messages.jsonl").read_text("utf-8").splitlines())
    unread = [
        case["words"][0]
        for case in cases
        if case["kind"] == "disguise" and not {"**", "||"} & {case["text"][at : at + 2] for at in range(200)}
        if case["words"][0] not in [written for word, written in read(case["text"]) if word in LISTED]
    ]
    assert unread == ["stoopid", "ashole", "phuck", "fuckyou", "xidiot", "fuk", "xmoron", "🖕"]
