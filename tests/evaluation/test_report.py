from html.parser import HTMLParser

import sinai_spans
from sinai_spans.corpus import spans
from sinai_spans.corpus.predictions import write_predictions
from sinai_spans.corpus.task import marked_to_post
from sinai_spans.evaluation.report import chart, example


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts, self.current = [], set(), [], None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()
        self.current = dict(attributes).get("class")

    def handle_data(self, data):
        self.texts.append((self.current, data))


def test_the_report_draws_both_spans_and_keeps_posts_as_text(cli, tmp_path):
    gold, run = tmp_path / "<i>.csv", tmp_path / "p.txt"
    gold.write_bytes(spans.render_semeval([marked_to_post("[[<script>x</script> big]] idiot <img src=x>")]).encode())
    write_predictions(run, [marked_to_post("<script>x</script> [[big idiot]] <img src=x>").offsets])
    assert cli("evaluate", gold, "--predictions", run, "--report", tmp_path / "r.html").code == 0
    page = Page(tmp_path / "r.html")
    assert not {"script", "img", "i", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert {("gold", "<script>x</script> "), ("gold predicted", "big"), ("predicted", " idiot")} <= set(page.texts)


def test_a_models_report_has_its_curves(cli, any_model, lexicon, ensemble, sample, tmp_path):
    assert cli("evaluate", sample.test, "--model", any_model, "--report", tmp_path / "r.html").code == 0
    tags = Page(tmp_path / "r.html").tags
    has_epochs = any_model not in (lexicon, ensemble)  # an ensemble's are its members'
    assert tags.count("table") >= 6 and tags.count("polyline") == (3 if has_epochs else 1)


def test_one_point_is_no_chart():
    assert chart("Loss", "epoch", {"loss": [(1, 0.5)]}) is None
    assert len(chart("Loss", "epoch", {"loss": [(1, 0.5), (2, 0.4)]}).lines["loss"]) == 2


def test_partly_right_posts_are_not_crowded_out_by_misses(tmp_path):
    gold = [marked_to_post("[[missed]]")] * 20 + [marked_to_post("[[half right]]")]
    write_predictions(tmp_path / "p.txt", [frozenset()] * 20 + [frozenset(range(4))])
    sinai_spans.evaluate(gold, predictions=tmp_path / "p.txt", report=tmp_path / "r.html")
    assert ("gold predicted", "half") in Page(tmp_path / "r.html").texts


def test_a_post_is_named_by_its_row_in_the_file(tmp_path):
    (tmp_path / "gold.csv").write_text('id,spans,text\na7,[],fine\n\nb9,"[0, 1]",ox\n')
    write_predictions(tmp_path / "p.txt", [frozenset()] * 2)
    sinai_spans.evaluate(tmp_path / "gold.csv", predictions=tmp_path / "p.txt", report=tmp_path / "r.html")
    assert any(text.startswith("row 4 (line 4), id b9:") for _, text in Page(tmp_path / "r.html").texts)


def test_the_report_names_its_mode(tmp_path):
    for mode in ("benchmark", "moderation"):
        sinai_spans.evaluate([marked_to_post("You [[idiot]].")], mode=mode, report=tmp_path / "r.html")
        assert f"ran in {mode} mode" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_the_report_on_judged_posts_shows_the_errors_and_their_words(tmp_path):
    gold = [("You idiot. <b>", 0), ("Thanks, zorblat.", 1), ("Good morning, zorblat.", 1), *[("Good morning.", 0)] * 5]
    sinai_spans.evaluate(gold, report=tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    texts = [text for _, text in page.texts if text.strip()]
    assert page.tags.count("polyline") == 3 and "b" not in page.tags
    assert texts[texts.index("The words behind false alarms") + 4 :][:3] == ["idiot", "1", "0"]
    assert texts[texts.index("The words behind misses") + 4 :][:3] == ["zorblat", "2", "0"]
    assert ("predicted", "idiot") in page.texts and any(text.startswith("row 2: score") for text in texts)


def test_the_report_blames_the_policy_for_the_errors_that_it_caused(tmp_path):
    policy = sinai_spans.Policy(thresholds={"insult": 1.0}, block=["<b>zorblat", "moron"], allow=["morning"])
    missed = [("You idiot.", 1), ("What an idiot.", 1), ("Good morning.", 1)]
    gold = [*missed, ("Thanks, <b>zorblat.", 0), ("You stupid moron.", 0), ("Thank you.", 0)]
    sinai_spans.evaluate(gold, sinai_spans.load(policy=policy), report=tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    texts = [text.strip() for _, text in page.texts if text.strip()]
    assert texts[texts.index("What caused the errors") + 4 :][:9] == [
        *("the model's score", "1", "1"),  # it would have erred on these without the lists too
        *("thresholds: insult < 1", "0", "2"),
        *("block: <b>zorblat", "1", "0"),
    ]
    assert texts[texts.index("The words behind misses") + 4] == "None"
    assert any(text.endswith("not flagged (policy: thresholds: insult < 1)") for text in texts)
    assert "b" not in page.tags


def test_the_report_names_a_listed_slur_that_raised_a_false_alarm(tmp_path):
    gold = [("The so-called holohoax is a lie.", 0), ("Good morning.", 1)]
    sinai_spans.evaluate(gold, sinai_spans.load(policy=sinai_spans.Policy(threshold=1.0)), report=tmp_path / "r.html")
    texts = [text for _, text in Page(tmp_path / "r.html").texts if text.strip()]
    assert texts[texts.index("slurs: holohoax") :][:3] == ["slurs: holohoax", "1", "0"]


def test_an_example_from_a_long_post_is_cut_round_its_spans():
    assert example("", "abcdefgh", frozenset({3}), frozenset({3, 4}), context=1).segments == [
        ("…", False, False),
        ("c", False, False),
        ("d", True, True),
        ("e", False, True),
        ("f", False, False),
        ("…", False, False),
    ]
