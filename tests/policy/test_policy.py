"""A policy around a scripted tagger, so that each case shows the policy's work and not a model's."""

import json
import pickle
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import texts

from sinai_spans import InputError, Policy
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.models.base import tag_in_batches
from sinai_spans.policy.word_lists import Listed, packaged_entries
from sinai_spans.spans import Post
from sinai_spans.text.finder import WordFinder
from sinai_spans.text.tags import WordSpan
from sinai_spans.text.words import split_unicode
from sinai_spans.training.recipe import load_recipe

SETTINGS = load_recipe("default").settings
# Each word's probability of being in a span, and its label.
KNOWN = {"idiot": (0.9, "insult"), "garbage": (0.7, "insult"), "darn": (0.8, "profanity"), "regret": (0.3, "threat")}


class Scripted:
    """A tagger. The moderator reads markup and lists through the same `Reading`, as `test_one_file.py` shows."""

    labels = SETTINGS.labels
    threshold = None

    def tag(self, posts, policy):
        return [self.tag_one(post.text, policy.threshold_or(0.5)) for post in posts]

    def tag_one(self, text, threshold):
        words = split_unicode(text)
        known = [KNOWN.get(word.text.lower(), (0.0, None)) for word in words]
        probabilities = [probability for probability, _ in known]
        by_label = {label: [float(label == own) for _, own in known] for label in self.labels}
        spans = [WordSpan(at, at + 1, label) for at, (value, label) in enumerate(known) if value >= threshold]
        return Tagging(text, words, probabilities, spans, by_label)


def detect(text, **policy):
    return next(tag_in_batches(Scripted(), [Post(text)], Policy(**policy))).detection()


def marked(text, **policy):
    return [span.text for span in detect(text, **policy).spans]


def test_an_allowed_phrase_is_not_held_against_a_post_but_abuse_beside_it_is():
    allow = ["garbage collect*"]
    clean = detect("The GARBAGE\n collector ran.", allow=allow)
    assert (clean.toxic, clean.score, clean.decided_by) == (False, 0.0, ("allow",))
    assert marked("The garbage-collection is garbage, idiot", allow=allow) == ["garbage", "idiot"]
    assert marked("You are garbage. Collectors agree.", allow=allow) == ["garbage"]


@pytest.mark.parametrize(
    "written", ["scrub", "SCRUB", "$crub", "s c r u b", "scr*b", "scruuub", "ѕсrub", "ꜱᴄʀᴜʙ", "sc\u200brub"]
)
def test_a_blocked_word_is_marked_in_any_case_or_disguise(written):
    found = detect(f"😀 ez {written}!", block=["Scrub"])
    assert [(span.text, span.decided_by) for span in found.spans] == [(written, "block")]
    assert (found.toxic, found.score, found.decided_by) == (True, 0.0, ("block",))


@pytest.mark.parametrize(
    ("entry", "text", "words"),
    [
        ("scrub", "scrubs, scrubbed, descrub, scrub's", ["scrub"]),
        ("feed*", "feed, Feeders, f33ding, underfeed", ["feed", "Feeders", "f33ding"]),
        ("*bot", "bot aimbot bottle", ["bot", "aimbot"]),
        ("f*ck", "flock F*CK frock f*cks", ["F*CK"]),
        ("f***", "fine fall f***", ["f***"]),
        ("f*ck*", "flocking f*cking", ["f*cking"]),
        ("hätte", "hatte Hätte ha\u0308tte", ["Hätte", "ha\u0308tte"]),
        ("nigger", "Niger, Níger, Nigeria", []),
        ("git gud", "Git  gud, git-gud, gitgud, git is gud", ["Git  gud", "git-gud", "gitgud"]),
        ("лох", "ЛОХ и лохматый", ["ЛОХ"]),
        ("菜鸡", "你真是菜鸡啊", ["菜鸡"]),
        ("straße", "STRASSE", ["STRASSE"]),
        ("1488", "1488 and 14880", ["1488"]),
        ("🤡", "ok 🤡", ["🤡"]),
        ("c++", "c++ or c", ["c++"]),
        ("ass", "@ss, not @ssmith, @ass_man, :ass: or http://a.b/ass", ["@ss", "ass", "ass", "ass"]),
    ],
)
def test_an_entry_is_a_whole_word_unless_it_has_a_star_at_its_edge(entry, text, words):
    assert marked(text, block=[entry]) == words


@pytest.mark.parametrize(
    ("entry", "text", "word"),
    [
        ("scrub", "go @scrub", "scrub"),
        ("scrub", "go @BigScrub99", "Scrub"),
        ("scrub", "<:big_scrub:12>", "scrub"),
        ("scrub", "scrub.net, not scrubs.net or x.net/scr/ub", "scrub"),
        ("scrub", "&4scrub", "scrub"),
        ("scrub", "§cscr§4ub§r", "scr§4ub"),
        ("*scrub", "&4scrub", "scrub"),
        ("camper", "you &camper", "camper"),
        ("spam.com", "see spam.com", "spam.com"),
        ("badguy", "ask @BadGuy", "BadGuy"),
        ("حمار", "أَنْتَ حِمَارٌ", "حِمَارٌ"),
        ("חֲמוֹר", "אתה חמור", "חמור"),
    ],
)
def test_block_reads_what_a_reader_reads(entry, text, word):
    assert marked(text, block=[entry]) == [word]


@given(
    st.lists(st.from_regex(r"\*?[ab]{1,3}\*?", fullmatch=True), max_size=4),
    st.lists(st.text("ab", min_size=1, max_size=6)),
)
def test_stars_at_the_edges_match_what_a_shell_would(entries, words):
    expected = [word for word in words if any(fnmatchcase(word, entry) for entry in entries)]
    text = ", ".join(words)
    assert [text[start:end] for start, end, _ in WordFinder(entries, disguises=False).find(text)] == expected


def test_a_match_names_its_entry_as_the_site_wrote_it():
    listed = Listed("git gud, @f33der STRASSE", Policy(block=["Git-Gud", "FEED*", "Straße"]), slurs=False)
    assert [match.entry for match in listed.blocked] == ["Git-Gud", "FEED*", "Straße"]


@pytest.mark.parametrize(
    "text",
    [
        "Jag fick ett brev",
        "Il est trop tard",
        "Phuket, Bitche and Niger",
        "Pitkin katua",
        "thanks @dick_hansen",
        "you **two**",
        "We looked at it twice",
    ],
)
def test_places_handles_and_ordinary_words_are_no_swear_words(text):
    assert marked(text, every_swear_word=True) == []


def test_the_longer_of_an_allowed_and_a_blocked_phrase_decides():
    assert marked("scrub jay, scrub", block=["scrub"], allow=["scrub jay"]) == ["scrub"]
    assert marked("trash player, trash", block=["trash player"], allow=["trash"]) == ["trash player"]


def test_each_span_says_who_marked_it():
    found = detect("idiot scrub, shit", block=["scrub"], every_swear_word=True)
    assert [(span.label, span.decided_by) for span in found.spans] == [
        *(("insult", "every_swear_word"), ("other", "block"), ("profanity", "every_swear_word"))
    ]
    assert found.reasons[:2] == ("every_swear_word: idiot", "block: scrub")
    assert detect("garbage", block=["scrub"]).decided_by == ()


def test_a_long_list_is_prepared_once_and_copied_with_the_policy():
    policy = Policy(block=[f"{a}{b}x" for a in range(400) for b in map(chr, range(0x561, 0x561 + 250))] + ["scrub"])
    assert len(policy.block) > 100_000 and policy.overridden(None, 0.3).block is policy.block
    assert marked("a scrub", block=policy.block) == ["scrub"]
    assert pickle.loads(pickle.dumps(policy)) == policy


def test_a_label_marks_a_word_at_its_own_threshold():
    before = detect("a regret")
    after = detect("a regret", thresholds={"threat": 0.2})
    assert not before.toxic
    assert [(span.text, span.label) for span in after.spans] == [("regret", "threat")]
    assert (after.score, after.decided_by, after.reasons) == (0.3, ("thresholds",), ("thresholds: threat >= 0.2",))


def test_a_higher_threshold_lets_only_that_label_pass():
    lenient = {"profanity": 0.95}
    passed = detect("darn it", thresholds=lenient)
    assert (passed.toxic, passed.score, passed.reasons) == (False, 0.8, ("thresholds: profanity < 0.95",))
    assert marked("darn that idiot", thresholds=lenient) == ["idiot"]
    assert marked("darn it", block=["darn"], thresholds=lenient) == ["darn"]


def test_a_misspelt_label_is_an_error():
    with pytest.raises(InputError, match=r"threshold for 'threats', but the model's labels are: insult, profanity"):
        detect("", thresholds={"threats": 0.2})


SWEARING = {
    "en": ("Oh {}, the class is in Scunthorpe", "sh1t"),
    "es": ("Vaya {} de computadora", "mierda"),
    "fr": ("Quel {} dans ce cul de sac", "connard"),
    "de": ("So eine {} beim Marsch", "Scheiße"),
    "pt": ("Que {} de disputa", "porra"),
    "it": ("Che {} di figura", "cazzo"),
    "ru": ("Это {} для страхующих и хлеба", "пиздец"),
    "hi": ("तू {} है", "चूतिया"),
    "tr": ("Hadi {} git, canım sıkıldı", "siktir"),
    "ar": ("يا {} مكسور", "شرموطة"),
    "zh": ("妈妈的朋友是{}吗", "傻逼"),
    "ko": ("이런 {} 시발점", "씨발"),
    "da": ("Dit {}, han nikker slet ikke", "røvhul"),
    "el": ("Ρε {}, είναι μαλακό", "μαλάκα"),
    "ro": ("Ce {} de curbă", "căcat"),
    "vi": ("Tôi {} biết con đi đâu", "đéo"),
    "pl": ("No {}, to tylko pedał gazu", "kurwa"),
    "nl": ("Die {} heeft dit me verteld", "klootzak"),
    "uk": ("Це {}, а не лайнер", "гівно"),
    "id": ("Dasar {}, itu kucing saya", "bangsat"),
    "ja": ("この{}はバカンス中", "クソ野郎"),
}


@pytest.mark.parametrize("language", [SETTINGS.language, *SETTINGS.other_languages])
def test_each_language_of_the_model_has_swear_words(language):
    sentence, word = SWEARING[language]
    assert (files("sinai_spans.policy") / f"swear_words/{language}.toml").is_file()
    assert marked(sentence.format(word), every_swear_word=True) == [word]


def test_every_listed_swear_word_can_be_found():
    entries = [entry.replace("*", "") for entry in packaged_entries("swear_words")["always"]]
    assert [entry for entry in entries if marked(entry, every_swear_word=True) != [entry]] == []


def test_a_word_with_a_harmless_sense_counts_only_in_a_flagged_post():
    assert marked("Two balls and Moby Dick", every_swear_word=True) == []
    assert marked("This garbage sucks", every_swear_word=True) == ["garbage", "sucks"]
    assert marked("damn it", every_swear_word=True, allow=["damn"]) == []


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("markdown", "> you idiot scrub\nPlease ban them. `garbage()`"),
        ("html", "<blockquote>you idiot scrub</blockquote>Please ban them. <code>garbage()</code>"),
    ],
)
def test_one_who_quotes_abuse_is_not_flagged(markup, text):
    assert marked(text, markup=markup, block=["scrub"]) == ["idiot", "scrub", "garbage"]
    assert marked(text, markup=markup, block=["scrub"], skip=["quotes", "code"]) == []
    assert marked(f"{text} id&#105;ot", markup=markup, skip=["quotes", "code"]) == ["id&#105;ot"]


def test_the_shared_cases_in_markup(shared):
    cases = map(json.loads, (shared / "cases/messages.jsonl").read_text("utf-8").splitlines())
    block = ["idiot", "stupid", "pig", "loser", "clueless twat", "dumb", "clown", "*asshole"]
    for case in (case for case in cases if "markup" in case):
        if re.search(r"[@:](dumb_|clown|idiot_|Stupid)|(?<![(\"])https?://", case["text"]):  # `block` reads these too
            continue
        spans = detect(case["text"], markup=case["markup"], block=block).spans
        assert [span.text for span in spans if span.decided_by] == case["words"]  # the scripted model reads links


PIECES = st.sampled_from(["idiot", "garbage", " collector", "scrub", "sh1t", "**", "<b>", "`", "> ", "&amp;", " "])


@given(st.lists(PIECES | texts, max_size=8).map("".join), st.sampled_from(["plain", "markdown", "html"]))
def test_spans_are_in_order_at_the_offsets_of_the_source(text, markup):
    found = detect(text, markup=markup, allow=["garbage collector"], block=["scrub*"], every_swear_word=True)
    bounds = [bound for span in found.spans for bound in (span.start, span.end)]
    assert found.text == text and bounds == sorted(bounds)
    assert all(span.text == text[span.start : span.end] != "" for span in found.spans)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('blocked = ["a"]', "unknown key 'blocked'"),
        ('block = "scrub"', "block is a list"),
        ("block = [1488]", "Entry 1 of block is not text"),
        ('allow = ["*"]', "holds no word"),
        ('allow = ["Scrub"]\nblock = ["scrub"]', "in both allow and block"),
        ("threshold = 50", "from 0 to 1"),
        ('every_swear_word = "no"', "true or false"),
        ('skip = ["quotes"]', "Set markup"),
        ('markup = "html"\nskip = ["links"]', "Unknown part to skip"),
        ('[thresholds]\nthreat = 0.2\nblock = ["a"]', "Move it above"),
        ("block = [", "not valid TOML"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, content, message):
    (tmp_path / "policy.toml").write_text(content)
    with pytest.raises(InputError, match=f"policy.toml.*{re.escape(message)}"):
        Policy.read(tmp_path / "policy.toml")


def test_every_decision_is_part_of_the_identity():
    policy = Policy(markup="html", block=["a", "b"])
    changes = {"threshold": 0.1, "thresholds": {"threat": 0.1}, "markup": "markdown", "skip": ["code"]}
    changes |= {"allow": ["c"], "block": ["a"], "every_swear_word": True, "mode": "benchmark"}
    assert all(replace(policy, **{key: value}).identity() != policy.identity() for key, value in changes.items())
    assert replace(policy, block=["b", "a", "a"]).identity() == policy.identity()


def test_a_file_of_deeply_nested_lists_is_refused(tmp_path):
    (tmp_path / "deep.toml").write_text("block = " + "[" * 3000 + "]" * 3000)
    with pytest.raises(InputError, match="nested too deeply"):
        Policy.read(tmp_path / "deep.toml")
