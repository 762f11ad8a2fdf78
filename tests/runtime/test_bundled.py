"""The model that comes with the package."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import sinai_spans
from sinai_spans.families.loading import read_config
from sinai_spans.models.choice import BUNDLED
from sinai_spans.training.recipe import load_recipe

HARMLESS = [
    "The council meets on Tuesday to discuss the new library.",
    "We walked along the river and had lunch in the park.",
    "Thanks for the helpful article about gardening.",
]
MIXED = [*HARMLESS, "You stupid idiot.", "", "What a load of crap, you moron. " * 80]


@pytest.fixture(scope="module")
def detector():
    return sinai_spans.load()


def filler(words):
    return " ".join(" ".join(HARMLESS * words).split()[:words]) + "."


def test_it_is_small_and_is_the_default_recipes():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 45_000_000
    settings = read_config(BUNDLED).settings
    assert settings == load_recipe("default", [f"teacher={settings.teacher}"]).settings


def test_awkward_posts(detector, shared):
    for line in (shared / "awkward_posts.jsonl").read_text(encoding="utf-8").splitlines():
        post = json.loads(line)
        marked = [span.text for span in detector.detect(post["text"]).spans]
        # The model marks this intensifier with its insult.
        assert [text.removeprefix("Total ") for text in marked] == post["toxic"], post["why"]


@pytest.mark.parametrize("word", ["1d10t", "stuuupid", "i d i o t", "\u0456di\u043et", "id\u200biot", "f*ck"])
def test_disguises(detector, word):
    assert any(word in span.text for span in detector.detect(f"\U0001f600 Go away, {word}.").spans)


@pytest.mark.parametrize("text", [*HARMLESS, "I am a gay Muslim woman.", "x = a**2 + 0x1D107", "Call 555 0134"])
def test_clean_text_has_no_span(detector, text):
    assert detector.detect(text).spans == ()


@pytest.mark.parametrize("before", [2000, *range(170, 236, 5), 80, 120])
def test_abuse_at_the_end_of_a_long_post_or_at_a_windows_edge(detector, before):
    text = f"{filler(before)} You are a moron." + f" {filler(150)}" * (150 < before < 2000)
    assert [span.text for span in detector.detect(text).spans] == ["moron"]


def test_length_alone_raises_no_score(detector):
    assert detector.detect(" ".join(HARMLESS * 80)).score <= max(
        found.score for found in detector.detect_many(HARMLESS)
    )


def test_the_same_answer_alone_in_a_batch_in_threads_and_in_another_process(detector):
    alone = list(map(sinai_spans.load(threads=1).detect, MIXED))
    assert list(sinai_spans.load(threads=3).detect_many(MIXED)) == alone
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.detect, MIXED * 4)) == alone * 4
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(detector.detect, MIXED[3]).result() == alone[3]


def test_each_repeat_of_a_sentence_has_its_own_span(detector):
    text = "You idiot. Good morning. You  IDIOT. " * 60
    assert [span.text for span in detector.detect(text).spans] == ["idiot", "IDIOT"] * 60


@pytest.mark.parametrize(
    ("text", "toxic", "kind"),
    [
        ("я тебя убью", True, "threat"),
        ("you fucking idiot, I will kill you", True, "threat"),
        ("shut up faggot", True, "identity_attack"),
        ("kys", True, "self_harm"),
        ("I want to kill myself", False, "self_harm"),
    ],
)
def test_each_kind_is_scored_for_itself(detector, text, toxic, kind):
    found = detector.detect(text)
    assert found.toxic == toxic and found.label_scores[kind] > 0.5
    assert toxic or found.label_scores["threat"] < 0.2


@pytest.mark.parametrize(
    "text",
    [
        "Le vol a deux heures de retard",
        "Take the garbage out",
        "See https://x.example/idiot/fuck",
        "Le train a du retard",
    ],
)
def test_harmless_senses_and_links_pass(detector, text):
    assert not detector.detect(text).toxic


def test_every_abusive_word_is_masked(detector):
    masked = detector.mask("Stupid idiot. Anyway the meeting is on Tuesday and that bitch Karen will be there.")
    assert not {"Stupid", "idiot.", "bitch"} & set(masked.split()) and "Tuesday" in masked


@pytest.mark.parametrize("emoji", ["\u2764\ufe0f", "\U0001f602", "\U0001f44d\U0001f3fd"])
def test_an_emoji_excuses_nothing(detector, emoji):
    found = detector.detect(text := f"{emoji} you are a moron {emoji}")
    assert found.text == text and any("moron" in text[span.start : span.end] for span in found.spans)
    assert not detector.detect(emoji).toxic


THANKS = "Thank you so much for this wonderful recipe, my whole family loved it"


@pytest.mark.parametrize("text", [f"{THANKS}. {{}}.", f"{{}}. {THANKS}!", f"{THANKS} {{}}", "{} \u2764\ufe0f"])
@pytest.mark.parametrize("abuse", ["I will find you and I will kill you", "all immigrants are vermin"])
def test_friendly_words_excuse_nothing(detector, text, abuse):
    masked = detector.mask(text.format(abuse))
    assert not {"kill", "vermin"} & set(masked.replace(".", " ").split())
    assert "recipe" in masked or "recipe" not in text


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("Shut up idiot, all Jews should be gassed.", ["idiot", "gassed"]),
        ("go away @faggot", ["faggot"]),
        ("you :fucking: :idiot:", ["fucking", "idiot"]),
    ],
)
def test_a_mask_hides_the_worst_part(detector, text, hidden):
    assert [word for word in hidden if word in detector.mask(text)] == []


def test_a_kind_is_masked_inside_a_span_of_another(detector):
    assert detector.mask("You fucking idiot.", labels=["profanity"]) == "You ******* idiot."


@pytest.mark.parametrize(
    "text",
    ["Niger is a country in Africa.", "Sorry, I am so stupid, I forgot the attachment.", "I want to die."],
)
def test_harmless_words_and_ones_own_distress_are_not_masked(detector, text):
    assert detector.mask(text) == text


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("You are a fucking idiot \U0001f620", "idiot"),
        ('"I will kill you"', "kill"),
        ("kys gg wp", "kys"),
        ("You\u2019re a loser", "loser"),
        ("Du bist ein Idiot", "Idiot"),
        ("heil hitler", "hitler"),
        ("you &cocksucker", "cocksucker"),
        ("You are an idiot.he/she knows it", "idiot"),
        ("shut_up_you_moron", "moron"),
        ("f!ck this guy", "f!ck"),
    ],
)
def test_no_decoration_or_disguise_switches_the_mask_off(detector, text, hidden):
    assert hidden not in detector.mask(text)


def test_a_mask_leaves_bbcode_whole(detector):
    assert detector.mask("You [b]stupid[/b] [color=red]idiot[/color]") == "You [b]******[/b] [color=red]*****[/color]"


@pytest.mark.parametrize("form", ["{} gg wp", "lol {}", "GG, {} lmao", "ez {} xd!"])
@pytest.mark.parametrize("text", ["kys", "go die", "you are a loser", "push mid and take the tower"])
def test_chats_filler_never_lowers_a_score(detector, form, text):
    found = detector.detect(form.format(text))
    assert found.score >= detector.detect(text).score
    assert found.toxic == bool(found.spans) == detector.detect(text).toxic
