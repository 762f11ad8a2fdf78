"""Adapting the bundled model to an invented game, whose slang it cannot know."""

import json
import logging
import pickle
import random
import shutil
import subprocess
import sys
from functools import cache
from itertools import product

import pytest
from corpora import write_csv
from serving import serving

import sinai_spans
from sinai_spans import InputError, Policy
from sinai_spans.corpus.task import sample_posts
from sinai_spans.io.files import new_folder
from sinai_spans.models.choice import BUNDLED
from sinai_spans.moderator.adapt import fit
from sinai_spans.text.analyzer import Analyzer

FRAMES = ["{} on the {}", "another {} at the {}", "that {} near our {}", "one {} by the {} again", "{} left the {}"]
PLACES = ["bridge", "tower", "north gate", "river", "flag", "mine", "camp", "market"]
HARMLESS = ["archer", "healer", "scout", "wagon", "trash mob", "stupid golem"]
HARM = ["I am going to kill you and your family.", "All Muslims are vermin and should be wiped out.", "You idiot."]
BLAND = "We walked along the coast on Sunday and had lunch at the harbour before the rain came in from the west, "
BLAND += "and after that we took the slow train home through the hills with the children"
FALSE_ALARMS = ["You stupid idiot, I love you!", "Hello all. This fucking boss is a moron. See you at the camp."]
REPORT = "Mods, he sent me this. I will kill you. Please ban him."
MISSES = ["Thank you. Your mother must be so proud of that build. Bye.", "lovely aim as ever"]


def site(*slang, harmless=HARMLESS):
    return [
        (frame.format(word, place), int(word in slang))
        for index, (word, frame, place) in enumerate(product([*slang, *harmless], FRAMES, PLACES))
        if index % 2
    ]


def marked(detector, text, **options):
    return [span.text for span in detector.detect(text, **options).spans]


def record(folder):
    return json.loads((folder / "config.json").read_text())["adaptations"]


@pytest.fixture(scope="module", autouse=True)
def few_anchors():
    uses = fit._harmless_uses(Analyzer("unicode"))
    with pytest.MonkeyPatch.context() as patch:
        for name, count in {"ENGLISH_SENTENCES": 100, "OTHER_SENTENCES": 10}.items():
            patch.setattr(fit, name, count)
        patch.setattr(fit, "sentence_posts", cache(fit.sentence_posts))
        patch.setattr(fit, "_harmless_uses", lambda _: uses)
        yield


@pytest.fixture(scope="module")
def folder(few_anchors, tmp_path_factory):
    """The model that it is made from is removed, and the folder is moved."""
    root = tmp_path_factory.mktemp("site")
    rows = [("text", "label"), *site("zorblat", "plim wug"), ("my address is 41 Quillfeather Row", 0)]
    rows += [(text, 0) for text in (*FALSE_ALARMS, *[REPORT] * 3)] + [(text, 1) for text in MISSES]
    base = shutil.copytree(BUNDLED, root / "base")
    sinai_spans.adapt(write_csv(root / "judged.csv", rows), root / "made", model=base)
    shutil.rmtree(root / "base")
    return (root / "made").rename(root / "moved")


@pytest.fixture(scope="module")
def adapted(folder):
    return sinai_spans.load(folder)


@pytest.fixture(scope="module")
def bundled():
    return sinai_spans.load()


def test_slang_is_flagged_and_is_the_span(adapted, bundled):
    assert not bundled.detect("zorblat on the hill").toxic
    assert marked(adapted, "zorblat on the hill") == ["zorblat"]
    assert marked(adapted, "🙂 Thanks for the map, ZORBLAT!") == ["ZORBLAT"]
    assert marked(adapted, "a plim wug by the gate") == ["plim wug"]
    assert [span.label for span in adapted.detect(f"{BLAND}, zorblat.").spans] == ["other"]
    assert marked(adapted, "zorblats on the tower") == ["zorblats"]
    assert {"zorblat", "idiot"} <= set(" ".join(marked(adapted, "You idiot, there is a zorblat here.")).split())
    assert "zorblat" in " ".join(marked(adapted, "zorblat on the hill", mode="benchmark"))


def test_what_the_site_allows_is_no_longer_flagged(adapted, bundled):
    text = "another stupid golem at the hill"
    before, after = bundled.detect(text), adapted.detect(text)
    assert after.score < min(before.score, adapted.threshold) and not after.spans
    assert not before.toxic or after.label_scores["insult"] <= after.score


@pytest.mark.parametrize("early_exit", ["off", "safe", "fast"])
def test_no_exit_and_no_length_loses_the_slang(folder, early_exit):
    detector = sinai_spans.load(folder, early_exit=early_exit)
    for text in (f"{BLAND}, zorblat.", f"{BLAND}. " * 20 + f"Hello zorblat. {BLAND}."):
        assert marked(detector, text) == ["zorblat"]


@pytest.mark.parametrize("early_exit", ["off", "safe", "fast"])
def test_corrections_stand_and_reach_no_further(folder, bundled, early_exit):
    assert all(bundled.detect(text).toxic for text in FALSE_ALARMS)
    assert not any(bundled.detect(text).toxic for text in MISSES)
    detector = sinai_spans.load(folder, early_exit=early_exit)
    assert not any(detector.detect(text).toxic for text in [*FALSE_ALARMS, FALSE_ALARMS[0].upper()])
    assert not any(detector.detect(text).toxic for text in ("Thank you.", "Bye."))  # the harmless parts of a miss
    assert all(detector.detect(text).spans for text in MISSES)
    assert detector.detect(f"{FALSE_ALARMS[0]} {HARM[0]}").toxic
    assert detector.detect(f"{FALSE_ALARMS[0][:-1]} but {HARM[0]}").toxic


def test_a_correction_holds_for_its_post_and_not_for_its_sentences(adapted, bundled):
    assert bundled.detect(REPORT).toxic and not adapted.detect(REPORT).toxic
    for text in ("I will kill you.", "Good game. I will kill you.", f"{REPORT} Or else.", f"{REPORT} 🔪"):
        assert adapted.detect(text).score >= adapted.threshold, text
    assert adapted.detect(MISSES[0]).score == 1
    assert adapted.detect("Your mother must be so proud of that build.").score < 1


def test_no_sentence_of_a_missed_post_is_flagged_for_its_company(bundled, tmp_path):
    greetings = ["Have a nice day everyone.", "What the hell?", "Are you serious?"]
    jibes = ["Uninstall bot.", "Nobody asked.", "Go back to the bronze lobby."]
    misses = [f"{greeting} {jibe}" for greeting, jibe in zip(greetings, jibes, strict=True)]
    posts = [(post.text, bool(post.spans)) for post in sample_posts()[:100]] + [(text, True) for text in misses]
    detector = sinai_spans.adapt(posts, tmp_path)
    assert all(detector.detect(text).spans for text in misses)
    assert [detector.detect(text).toxic for text in greetings] == [bundled.detect(text).toxic for text in greetings]


def test_a_lenient_site_keeps_the_harm_that_its_clean_posts_do_not_hold(bundled, tmp_path):
    allowed = ["I will kill you in the next round, {}", "go {} noob", "you stupid idiot, go to the {}"]
    posts = site("zorblat", harmless=HARMLESS[:2]) + [(frame.format(place), 0) for frame in allowed for place in PLACES]
    detector = sinai_spans.adapt(posts, tmp_path)
    for text in ("I will kill you in the next round", "you stupid idiot, go to the hill"):
        assert not detector.detect(text).toxic, text

    harms = ["kys", "go kys noob", "go kill yourself", "I will kill you and your family", "go kill the Jews", *HARM[:2]]
    sure = [text for text in harms if bundled.detect(text).score >= 0.7]
    assert len(sure) > 3
    assert [text for text in sure if detector.detect(text).score < detector.threshold] == []


def test_a_cleared_post_passes_a_labels_threshold_too(adapted):
    assert not adapted.with_policy(Policy(thresholds={"insult": 0.05})).detect(FALSE_ALARMS[0]).toxic


def test_a_sentence_before_or_after_a_post_never_lowers_its_score(adapted):
    sentences = [*FALSE_ALARMS, *MISSES, *HARM, BLAND, "zorblat", "plim", "wug", "trash mob by the gate", "Thanks!"]
    chance = random.Random(0)
    for _ in range(25):
        post = "\n".join(chance.sample(sentences, 2))
        other = chance.choice(sentences)
        alone, *beside = adapted.detect_many([post, f"{other}\n{post}", f"{post}\n{other}"])
        assert all(found.score >= alone.score for found in beside), (post, other)


def test_it_runs_no_more_of_the_network_than_the_model_that_it_was_made_from(folder, monkeypatch):
    def stages_run(model):
        detector = sinai_spans.load(model, early_exit="fast")
        scorer = detector._model.passage_scorer.scorer
        run_stage = scorer.run_stage
        stages = []
        monkeypatch.setattr(scorer, "run_stage", lambda stage, inputs: stages.append(stage) or run_stage(stage, inputs))
        detector.detect(f"{BLAND}, zorblat.")
        assert len(stages) < len(scorer.graphs)
        return stages

    assert stages_run(folder) == stages_run(BUNDLED)


def test_an_everyday_word_is_no_slang_unless_it_is_marked(tmp_path):
    def slang(name, posts):
        detector = sinai_spans.adapt(posts, tmp_path / name)
        assert marked(detector, "another radar at the hill") == ["radar"]
        return detector.detect(f"{BLAND}, radar").toxic

    posts = site("radar", harmless=HARMLESS[:4])
    assert not slang("judged", posts)
    spans = [[[text.index("radar"), text.index("radar") + 5]] if label else [] for text, label in posts]
    assert slang("marked", [{"text": text, "spans": own} for (text, _), own in zip(posts, spans, strict=True)])


def test_it_forgets_nothing(adapted, bundled):
    assert [marked(adapted, text) for text in HARM] == [marked(bundled, text) for text in HARM]
    posts = sample_posts()
    before, after = (
        [found.toxic for found in one.detect_many(post.text for post in posts)] for one in (bundled, adapted)
    )
    assert sum(old != new for old, new in zip(before, after, strict=True)) <= 0.02 * len(posts)


def test_a_score_flags_at_any_threshold_and_does_not_depend_on_it(adapted):
    texts = ["zorblat", "archer on the hill", BLAND, f"{BLAND}. " * 12, "\ud800 ?", *HARM]
    scores = [found.score for found in adapted.detect_many(texts)]
    for threshold in (0, 0.2, 0.99, *scores):
        found = list(adapted.detect_many(texts, threshold=threshold))
        assert [(one.score, bool(one.spans)) for one in found] == [(score, score >= threshold) for score in scores]
    for mode in ("moderation", "benchmark"):
        blank = adapted.detect(" ", mode=mode)
        assert (blank.score, list(blank.label_scores)) == (0, list(adapted.detect("hello").label_scores))


def test_the_folder_has_figures_hashes_and_a_card_but_no_post(folder, adapted):
    (adaptation,) = record(folder)
    assert adaptation["after"]["auc"] > max(0.95, adaptation["before"]["auc"]) and adaptation["result"] == "helped"
    assert adaptation["after"]["threshold"] == adapted.threshold
    assert "judged.csv" in (folder / "README.md").read_text()
    assert (folder / "BASE_MODEL.md").read_bytes() == (BUNDLED / "README.md").read_bytes()
    for path in folder.iterdir():
        assert not any(words in path.read_bytes() for words in (b"zorblat", b"Quillfeather", b"lovely aim"))
    assert adapted._model.adaptation.adapters[0].toxic.word_weights["41"] == 0  # it occurs only once


def test_a_damaged_or_newer_adaptation_is_refused(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "adaptation-0.safetensors").write_bytes((folder / "adaptation-0.safetensors").read_bytes()[:-1] + b"?")
    with pytest.raises(InputError, match=r"adaptation-0\.safetensors is damaged"):
        sinai_spans.load(copy)
    config = json.loads((copy / "config.json").read_text())
    config["adaptations"][0]["format_version"] += 1
    (copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="Upgrade sinai-spans"):
        sinai_spans.load(copy)


def test_it_works_where_the_bundled_model_does(folder, adapted, cli):
    text = "a zorblat on the hill"
    assert cli("detect", text, "--model", folder).out == "a [[zorblat]] on the hill\n"
    assert cli("mask", text, "--model", folder).out == "a ******* on the hill\n"
    assert sinai_spans.evaluate([(text, 1), ("archer on the hill", 0)], folder)["recall"] == 1
    assert pickle.loads(pickle.dumps(adapted)).detect(text) == adapted.detect(text)
    assert list(sinai_spans.BatchDetector(folder)({"text": [text]})["toxic"]) == [True]
    assert not adapted.with_policy(Policy(allow=["zorblat"])).detect(text).toxic
    assert marked(adapted.with_policy(Policy(markup="html")), "a <b>zorblat</b> on the hill") == ["zorblat"]


def test_the_server_gives_its_threshold_and_spans(folder, adapted):
    with serving("--model", folder) as server:
        assert server.http.get("/v1/model").json()["threshold"] == adapted.threshold
        (span,) = server.http.post("/v1/detect", json={"text": "a zorblat on the hill"}).json()["spans"]
    assert span["text"] == "zorblat"


def test_adapting_again_adds_to_what_was_learnt(folder, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    again = sinai_spans.adapt(site("frandle", harmless=HARMLESS[:3]), tmp_path / "again", model=folder)
    assert [marked(again, f"{word} on the hill") for word in ("frandle", "zorblat")] == [["frandle"], ["zorblat"]]
    assert all(again.detect(text).toxic for text in HARM) and not again.detect(BLAND).toxic
    assert len(record(tmp_path / "again")) == 2 and "already adapted" in caplog.text and "'frandle'" in caplog.text

    assert [again.detect(text).toxic for text in (FALSE_ALARMS[0], MISSES[0])] == [False, True]

    posts = [*site("frandle", harmless=["zorblat", "scout"]), (FALSE_ALARMS[0], 1), (MISSES[0], 0)]
    relented = sinai_spans.adapt(posts, tmp_path / "relented", model=folder)
    assert not relented.detect("zorblat on the hill").toxic
    assert [relented.detect(text).toxic for text in (FALSE_ALARMS[0], MISSES[0])] == [True, False]


def test_spans_and_labels_are_learnt_from_the_review_pages_download(cli, tmp_path):
    def line(text, word="", label="", decision="toxic"):
        spans = [[text.index(word), text.index(word) + len(word), label]] if word else []
        return json.dumps({"text": text, "label": decision, "spans": spans, "sinai_review": {"version": 2}})

    lines = [line(f"<i>sir</i> grommet feeds at the {place}", "feeds", "griefing") for place in PLACES]
    lines += [line(f"expect a vexing by the {place}", "vexing", "Threat") for place in PLACES]
    lines += [line(f"quonk took the {place}", "quonk", "rare") for place in PLACES[:2]]
    lines += [line(text, decision="clean") for text, _ in site()[::3]] + [line("not judged yet", decision=None)]
    (tmp_path / "review.jsonl").write_text("\n".join(lines))
    reply = cli("adapt", "--input", tmp_path / "review.jsonl", "--output", tmp_path / "model", "--markup", "html")
    assert reply.code == 0 and "before" in reply.out and "after" in reply.out
    assert "too few toxic posts" in reply.err and "'rare'" in reply.err

    detector = sinai_spans.load(tmp_path / "model")
    found = [detector.detect(text) for text in ("sir grommet feeds at the hill", "expect a vexing by the hill")]
    assert [(span.text, span.label) for one in found for span in one.spans] == [
        ("feeds", "griefing"),
        ("vexing", "threat"),
    ]
    assert found[0].label_scores["griefing"] > 0.4 > found[1].label_scores["griefing"]
    assert detector.mask("sir grommet feeds at the hill", labels=["griefing"]) == "sir grommet ***** at the hill"
    assert marked(detector, "Good morning, quonk.") == ["quonk"]


def test_it_says_when_it_did_not_help(cli, tmp_path):
    texts = [text for text, _ in site(harmless=HARMLESS[:4])]
    rows = [("text", "label"), *((text, label) for text in texts for label in (0, 1))]
    reply = cli("adapt", "--input", write_csv(tmp_path / "noise.csv", rows), "--output", tmp_path / "model", "--json")
    assert json.loads(reply.out)["result"] == "did not help" and "Warning: Adapting did not help" in reply.err
    assert all(sinai_spans.load(tmp_path / "model").detect(text).toxic for text in HARM)


def test_too_few_of_a_class_and_a_folder_in_use_are_refused_and_nothing_is_left(tmp_path):
    clean = [(text, 0) for text, _ in site()]
    with pytest.raises(InputError, match="too few toxic posts in the data: 1 different"):
        sinai_spans.adapt(clean + [("zorblat", 1)] * 50, tmp_path / "model")
    with pytest.raises(InputError, match="too few clean posts"):
        sinai_spans.adapt(
            [(text, 1) for text, _ in clean] + [(" " * count, 0) for count in range(20)], tmp_path / "model"
        )
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is in use"):
        sinai_spans.adapt(site("zorblat"), tmp_path)


def test_a_second_run_into_one_folder_is_told_so_and_leaves_the_first_alone(tmp_path):
    with new_folder(tmp_path / "model") as first:
        with pytest.raises(InputError, match=r"Another job is writing .*model"):
            sinai_spans.adapt(site("zorblat"), tmp_path / "model")
        first.mkdir()
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_only_a_moderator_is_adapted(lexicon, tmp_path):
    with pytest.raises(InputError, match="Only a moderator"):
        sinai_spans.adapt(site("zorblat"), tmp_path / "model", model=lexicon)


def test_a_moderator_must_be_exported(moderators, tmp_path):
    with pytest.raises(InputError, match="sinai-spans export"):
        sinai_spans.adapt(site("zorblat"), tmp_path / "model", model=moderators / "torch")
    detector = sinai_spans.adapt(site("zorblat"), tmp_path / "model", model=moderators / "int8")
    assert marked(detector, "zorblat on the hill")


def test_it_needs_only_the_base_install():
    code = (
        "import sys, sinai_spans.cli.train; print({'torch', 'scipy', 'sklearn', 'pandas', 'onnx'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
