"""The list of slurs. At a threshold of 1 the network flags nothing, so only the lists do."""

import csv

import pytest

import sinai_spans
from sinai_spans import InputError, Policy
from sinai_spans.policy.word_lists import Listed, packaged_entries


@pytest.fixture(scope="module")
def bundled():
    return sinai_spans.load()


def lists_alone(detector, **keys):
    return detector.with_policy(Policy(threshold=1.0, **keys))


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("fag", "***"),
        ("Heil Hitler", "**** ******"),
        ("nice round, wetback, heal me", "nice round, *******, heal me"),
        ("ok f4gg0t", "ok ******"),
        ("ok f a g g o t", "ok * * * * * *"),
        ("ok n*gger", "ok ******"),
        ("&4kike", "&4****"),
        ("@big_tranny_7", "@big_******_7"),
        ("https://x.example/the-kike/page", "https://x.example/the-****/page"),
        ("[b]heil[/b] [i]hitler[/i]", "[b]****[/b] [i]******[/i]"),
        ("[quote=fag]hello[/quote]", "[quote=***]hello[/quote]"),
        ("сам ты пидорас", "сам ты *******"),
        ("A chink? Ask the kike. A chink, kike.", "A chink? Ask the ****. A *****, ****."),
    ],
)
def test_a_slur_is_never_readable(bundled, text, masked):
    detector = lists_alone(bundled)
    found = detector.detect(text)
    assert detector.mask(text) == masked
    assert found.decided_by == ("slurs",)
    assert {(span.label, span.decided_by) for span in found.spans} == {("identity_attack", "slurs")}


@pytest.mark.parametrize(
    "text",
    [
        "a chink in the armour",
        "my maine coon",
        "Le train a du retard",
        "flame retardant",
        "spic and span",
        "Niger and Pakistan",
        "f**k, f*** and s***",
        "https://x.example/spi/c",
    ],
)
def test_an_innocent_sense_is_left_to_the_model(bundled, text):
    assert not lists_alone(bundled).detect(text).toxic


def test_a_slur_with_an_innocent_sense_is_masked_in_a_flagged_sentence_alone(bundled):
    masked = bundled.mask("You fucking idiot, go and join the coon. The dyke held back the sea.")
    assert "coon" not in masked and "dyke" in masked


def test_a_slur_keeps_its_label_inside_the_models_span(bundled):
    found = bundled.detect("you stupid retard")
    assert (found.spans[-1].text, found.spans[-1].label) == ("retard", "identity_attack")
    assert found.score == bundled.with_policy(Policy(slurs=False)).detect(found.text).score


@pytest.mark.parametrize("keys", [{"slurs": False}, {"allow": ["fag"]}])
def test_a_policy_switches_it_off(bundled, keys):
    assert not lists_alone(bundled, **keys).detect("a fag").toxic
    assert Policy(**keys).identity() != Policy().identity()


def test_a_spreadsheet_names_the_slur_in_its_last_columns_and_mask_hides_it_there(cli, tmp_path):
    marked = tmp_path / "marked.csv"
    assert cli("detect", "--threshold", 1, "--output", marked, "nice round, wetback", "Hello").code == 0
    header, flagged, clean = csv.reader(marked.read_text().splitlines())
    assert header[:7] == ["text", "toxic", "score", "span_texts", "span_labels", "spans", "insult_score"]
    assert [row[-2:] for row in (header, flagged, clean)] == [
        ["decided_by", "reasons"],
        ["slurs", "slurs: wetback"],
        ["", ""],
    ]
    assert "wetback" not in cli("mask", "--input", marked).out


def test_slurs_is_true_or_false():
    with pytest.raises(InputError, match="slurs is true or false"):
        Policy(slurs="false")


def test_a_tagger_has_no_such_list(lexicon):
    assert not sinai_spans.load(lexicon, policy=Policy(block=["scrub"])).detect("wetback").toxic


@pytest.mark.parametrize(
    ("text", "markup"), [("see www.big-scrub.example/a", "plain"), ("see <https://x.example/scrub>", "markdown")]
)
def test_block_reads_the_visible_words_of_a_link(bundled, text, markup):
    detector = lists_alone(bundled, block=["scrub"], markup=markup)
    assert [span.text for span in detector.detect(text).spans] == ["scrub"]


def test_a_links_hidden_target_is_not_read(bundled):
    assert not lists_alone(bundled, block=["scrub"], markup="markdown").detect("[here](https://x.example/scrub)").toxic


def test_skip_says_what_it_left_unread(bundled):
    detector = lists_alone(bundled, markup="markdown", skip=["code", "quotes"])
    found = detector.detect("> you fag\n\nPlease ban him.")
    assert (found.toxic, found.decided_by, found.reasons) == (False, ("skip",), ("skip: quotes",))
    assert detector.detect("Please ban him.").decided_by == ()


def test_each_entry_finds_itself():
    entries = [entry.replace("*", "") for entry in packaged_entries("slurs")["always"]]
    assert [entry for entry in entries if not Listed(entry, Policy(), slurs=True).marked([])] == []


def test_no_everyday_sentence_has_one(shared):
    with (shared / "data/moderation/everyday_sentences.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    assert [text for text in texts[::4] if Listed(text, Policy(), slurs=True).marked([])] == []
