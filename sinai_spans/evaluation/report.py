"""The HTML report of an evaluation, on gold spans or on posts that are judged as a whole, with its SVG charts."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sinai_spans.corpus.corpus import Corpus
from sinai_spans.corpus.objects import label_type_for
from sinai_spans.evaluation.analyze import (
    TOP_WORDS,
    Outcome,
    SpanMatch,
    analysis_tables,
    commonest_errors,
    described,
    for_people,
    match_spans,
)
from sinai_spans.evaluation.results import RATES, Results, ResultTable, headlines, result_tables
from sinai_spans.evaluation.runs import Run
from sinai_spans.io.text import encodable
from sinai_spans.metrics import f1_by_post, has_labels
from sinai_spans.models.base import tag_in_batches
from sinai_spans.policy import Policy
from sinai_spans.spans import DEFAULT_LABEL, Detection, JudgedPost, Offsets, Post, offsets_of
from sinai_spans.text.analyzer import Analyzer

EXAMPLES_SHOWN = 15  # in each section

CONTEXT_CHARACTERS = 100  # on each side of an error
ERROR_SECTIONS: dict[Outcome, tuple[str, str]] = {
    "wrong_label": ("Wrong label", "gold span(s) were found exactly, but under another label"),
    "wrong_boundary": ("Wrong boundary", "gold span(s) were found under their label, but with another start or end"),
    "missed": ("Missed", "gold span(s) were found with neither their label nor their boundaries"),
    "spurious": ("Spurious", "predicted span(s) answer no gold span"),
}

_WORDS = Analyzer("unicode", lowercase=True)

# The edges of the plot, inside a picture of 420 by 226.
LEFT = 52
RIGHT = 408
TOP = 12
BOTTOM = 186
Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    """Lines and ticks, at their places in the picture."""

    title: str
    x_name: str
    lines: dict[str, list[tuple[float, float, str]]]  # each line's name, and its points with their captions
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def chart(title: str, x_name: str, lines: Mapping[str, Points]) -> Chart | None:
    """Lay out the named `lines`. A line takes two points, and there is no chart without a line."""
    lines = {name: points for name, points in lines.items() if len(points) > 1}
    if not lines:
        return None
    all_points = [point for points in lines.values() for point in points]
    x_ticks = _ticks([x for x, _ in all_points], least_step=1 if x_name == "epoch" else 0.001)
    y_ticks = _ticks([y for _, y in all_points], least_step=0.001)

    def across(x: float) -> float:
        return round(LEFT + (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]) * (RIGHT - LEFT), 1)

    def up(y: float) -> float:
        return round(BOTTOM - (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (BOTTOM - TOP), 1)

    drawn = {
        name: [(across(x), up(y), f"{x_name} {x:g}: {name} {y:.4f}") for x, y in points]
        for name, points in lines.items()
    }
    return Chart(title, x_name, drawn, [(across(x), f"{x:g}") for x in x_ticks], [(up(y), f"{y:g}") for y in y_ticks])


def _ticks(values: Sequence[float], least_step: float) -> list[float]:
    """Two or more round numbers that enclose the values."""
    rough = max((max(values) - min(values)) / 6, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(min(values) / step)
    return [tick * step for tick in range(first, max(first + 1, math.ceil(max(values) / step)) + 1)]


@dataclass(frozen=True)
class ShownPost:
    """A post, or a part of one, with its gold and predicted spans drawn over each other."""

    caption: str
    segments: list[tuple[str, bool, bool]]  # stretches of the text, each with whether it is gold and predicted


@dataclass(frozen=True)
class Section:
    """A heading on the page, and what stands under it."""

    heading: str
    note: str = ""
    charts: Sequence[Chart] = ()
    tables: Sequence[ResultTable] = ()
    examples: Sequence[ShownPost] = ()


def example(caption: str, text: str, gold: Offsets, predicted: Offsets, context: int | None = None) -> ShownPost:
    """Draw both sets of offsets on a text. With `context`, only that many characters are kept on each side of them."""
    start = 0
    end = len(text)
    if context is not None:
        start = max(min(gold | predicted) - context, start)
        end = min(max(gold | predicted) + 1 + context, end)
    segments = [("…", False, False)] if start else []
    for marks, offsets in groupby(range(start, end), key=lambda offset: (offset in gold, offset in predicted)):
        segments.append(("".join(text[offset] for offset in offsets), *marks))
    if end < len(text):
        segments.append(("…", False, False))
    return ShownPost(caption, segments)


def render_page(corpus: Corpus[Post], run: Run, results: Results, sections: Iterable[Section]) -> str:
    """Write the page, with the headline figures above the `sections`."""
    environment = Environment(
        loader=PackageLoader("sinai_spans.evaluation", "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("report.html").render(
        gold=Path(corpus.origin.source).name if corpus.origin else "the data",
        run="/".join(Path(run.name).parts[-1 if run.model else -2 :]),
        setting=_setting(run),
        headlines=headlines(results),
        sections=sections,
        may_offend=corpus.is_judged or label_type_for(corpus.labels) == DEFAULT_LABEL,
        plot={"left": LEFT, "right": RIGHT, "bottom": BOTTOM},
    )
    return encodable(page).replace("\0", "\ufffd")


def _setting(run: Run) -> str:
    """How the answers were made, in sentences."""
    if not run.model:
        return "The answers come from a predictions file, so they have no mode."
    if not run.moderates:
        meaning = "though it has no post-level score and so answers alike in both modes"
    elif run.policy.mode == "benchmark":
        meaning = "which takes every post to be toxic"
    else:
        meaning = "which marks words only in the posts that it flags"
    sentences = [f"The model ran in {run.policy.mode} mode, {meaning}."]
    if run.threshold is not None:
        sentences.append(f"The threshold was {run.threshold:.4g}.")
    if run.policy.markup != "plain":
        sentences.append(f"The texts were read as {run.policy.markup}.")
    if run.policy.overrules_model:
        sentences.append("The policy's lists and its thresholds for labels were applied.")
    return " ".join(sentences)


def span_report(corpus: Corpus[Post], run: Run, results: Results, training: Sequence[Post] = ()) -> str:
    """Write the page about a run's `results`. `training` holds the posts that its model learnt from, if known."""
    is_labelled = has_labels(post.spans for post in corpus.posts)
    tables = for_people(analysis_tables(corpus, run, training))
    tables.pop("error_examples", None)
    curves = _curves(run, tables.pop("span_f1_by_threshold" if is_labelled else "f1_by_threshold", None))
    shown = [*result_tables(results).values(), *sorted(tables.values(), key=lambda table: len(table.rows))]
    examples = _wrong_spans(corpus, run) if is_labelled else _wrong_posts(corpus, run)
    return render_page(corpus, run, results, [Section("Tables", tables=shown), curves, *examples])


def _curves(run: Run, by_threshold: ResultTable | None) -> Section:
    if by_threshold is None:
        return Section("Curves", "A predictions file holds no probabilities and no training history to draw.")
    f1 = [(float(threshold or 0), float(value or 0)) for threshold, value in by_threshold.rows]
    losses = [(epoch.epoch, epoch.loss) for epoch in run.history]
    dev_f1 = [(epoch.epoch, epoch.dev_f1) for epoch in run.history if epoch.dev_f1 is not None]
    charts = [
        chart(by_threshold.title, "threshold", {"F1": f1}),
        chart("Training loss", "epoch", {"loss": losses}),
        chart("Dev F1", "epoch", {"F1": dev_f1}),
    ]
    note = "Choose a threshold on dev posts, never on those whose score you report."
    return Section("Curves", note, charts=list(filter(None, charts)))


def _wrong_spans(corpus: Corpus[Post], run: Run) -> Iterator[Section]:
    matches = match_spans(corpus.posts, run.annotations)
    for outcome, (heading, meaning) in ERROR_SECTIONS.items():
        errors = commonest_errors(corpus.posts, matches, outcome)
        note = f"{sum(times for _, times in errors)} {meaning}. The commonest are shown."
        yield Section(heading, note, examples=[_wrong_span(corpus, *error) for error in errors[:EXAMPLES_SHOWN]])


def _wrong_span(corpus: Corpus[Post], match: SpanMatch, times: int) -> ShownPost:
    """Only the spans of this one error are drawn, since others may lie inside or around them."""
    cells = described(corpus.posts, match)
    caption = corpus.place(match.post_index) + (f", and {times - 1} more like it." if times > 1 else ".")
    for side in ("gold", "predicted"):
        if cells[side] is not None:
            caption += f" {side.capitalize()}: {cells[side]} ({cells[f'{side}_label']})."
    gold = offsets_of([match.gold] if match.gold else [])
    predicted = offsets_of([match.predicted] if match.predicted else [])
    return example(caption, corpus.posts[match.post_index].text, gold, predicted, CONTEXT_CHARACTERS)


def _wrong_posts(corpus: Corpus[Post], run: Run) -> Iterator[Section]:
    posts = corpus.posts
    f1 = f1_by_post(posts, run.predictions)
    wrong_characters = [len(post.offsets ^ found) for post, found in zip(posts, run.predictions, strict=True)]
    worst_first = sorted(range(len(posts)), key=lambda index: (f1[index], -wrong_characters[index]))

    def examples(members: Sequence[int]) -> list[ShownPost]:
        shown = []
        for index in members[:EXAMPLES_SHOWN]:
            caption = f"{corpus.place(index)}: F1 of characters {f1[index]:.2f}"
            shown.append(example(caption, posts[index].text, posts[index].offsets, run.predictions[index]))
        return shown

    missed = [index for index in worst_first if f1[index] == 0 and posts[index].offsets]
    note = f"{len(missed)} post(s) have none of their gold found. The longest errors are shown."
    yield Section("Worst posts with gold spans", note, examples=examples(missed))

    # These are taken at even steps, since the lowest alone would all look like misses.
    partly_right = [index for index in worst_first if 0 < f1[index] < 1]
    count = min(len(partly_right), EXAMPLES_SHOWN)
    sample = [partly_right[len(partly_right) * step // count] for step in range(count)]
    note = f"{len(partly_right)} post(s) have an F1 between 0 and 1. Those shown run from the lowest to the highest."
    yield Section("Partly right posts", note, examples=examples(sample))

    marked = [index for index in worst_first if f1[index] == 0 and not posts[index].offsets]
    note = f"{len(marked)} post(s) have a predicted span. The longest errors are shown."
    yield Section("Worst posts with no gold span", note, examples=examples(marked))


def post_report(corpus: Corpus[JudgedPost], run: Run, results: Results) -> str:
    """Write the page about a model's `results`."""
    tables = result_tables(results)
    sections = [_thresholds(results["thresholds"], tables.pop("thresholds"))]
    if tables:
        note = "A label's score is compared with the file's ratings of that label, or else with its verdicts."
        sections.append(Section("Breakdown", note if "labels" in tables else "", tables=list(tables.values())))
    wrong = [index for index, post in enumerate(corpus.posts) if post.toxic != run.detections[index].toxic]
    overruled = _right_without_policy(corpus.posts, run, wrong)
    if overruled:
        sections.append(_errors_by_reason(corpus, run, wrong, overruled))
    of_model = [index for index in wrong if index not in overruled]
    sections.append(_false_alarms(corpus, run, [index for index in of_model if not corpus.posts[index].toxic]))
    sections.append(_misses(corpus, run, [index for index in of_model if corpus.posts[index].toxic]))
    return render_page(corpus, run, results, sections)


def _thresholds(rows: Sequence[Results], table: ResultTable) -> Section:
    lines = {
        rate.replace("_", " "): [(row["threshold"], row[rate]) for row in rows if row[rate] is not None]
        for rate in RATES
    }
    note = (
        "A higher threshold raises fewer false alarms and misses more. Precision depends on the share of toxic posts, "
        "so it holds for your site only if these posts are a fair sample of it."
    )
    drawn = chart("Precision, recall and false alarms", "threshold", lines)
    return Section("Thresholds", note, charts=[drawn] if drawn else [], tables=[table])


def _right_without_policy(posts: Sequence[JudgedPost], run: Run, wrong: Sequence[int]) -> dict[int, Detection]:
    """The `wrong` posts that the model alone judges rightly, each with its answer. The policy caused these errors."""
    assert run.model is not None
    with_reasons = [index for index in wrong if run.detections[index].reasons]
    without_rules = Policy(mode=run.policy.mode, threshold=run.policy.threshold, markup=run.policy.markup, slurs=False)
    taggings = tag_in_batches(run.model, [posts[index] for index in with_reasons], without_rules)
    answers = {index: tagging.detection() for index, tagging in zip(with_reasons, taggings, strict=True)}
    return {index: answer for index, answer in answers.items() if answer.toxic == posts[index].toxic}


def _errors_by_reason(
    corpus: Corpus[JudgedPost], run: Run, wrong: Sequence[int], overruled: Mapping[int, Detection]
) -> Section:
    by_reason: dict[str, list[int]] = {}
    for index in wrong:
        reason = _deciding_reasons(run.detections[index]) if index in overruled else "the model's score"
        by_reason.setdefault(reason, []).append(index)
    rows = []
    turns: dict[int, int] = {}  # each post's place among those of its reason, so that every reason gets examples
    for reason, members in sorted(by_reason.items(), key=lambda item: (-len(item[1]), item[0])):
        misses = sum(corpus.posts[index].toxic for index in members)
        rows.append((reason, len(members) - misses, misses))
        turns |= {index: turn for turn, index in enumerate(members) if index in overruled}
    examples = []
    for index in sorted(turns, key=turns.__getitem__)[:EXAMPLES_SHOWN]:
        marked = run.predictions[index] or offsets_of(overruled[index].spans)
        examples.append(_example(corpus, run, index, marked))
    note = (
        f"The policy caused {len(overruled)} of the {len(wrong)} error(s): the model alone judges those posts rightly. "
        "Some are shown here, and a miss has the words that the model would have marked. "
        "The next two sections leave them out."
    )
    table = ResultTable("What caused the errors", ("reason", "false_alarms", "misses"), rows)
    return Section("Errors by their reason", note, tables=[table], examples=examples)


def _deciding_reasons(found: Detection) -> str:
    """Hidden text is seldom what flags a post, so it is named only for a miss, or where nothing else had a say."""
    flagging = [reason for reason in found.reasons if not reason.startswith(("allow:", "skip:"))]
    return "; ".join(flagging if found.toxic and flagging else found.reasons)


def _false_alarms(corpus: Corpus[JudgedPost], run: Run, wrong: Sequence[int]) -> Section:
    found = run.detections
    in_wrong = _posts_by_phrase(found[index] for index in wrong)
    in_right = _posts_by_phrase(found[index] for index, post in enumerate(corpus.posts) if post.toxic)
    phrases = sorted(in_wrong, key=lambda phrase: (-in_wrong[phrase], in_right[phrase], phrase))[:TOP_WORDS]
    table = ResultTable(
        "The words behind false alarms",
        ("marked_words", "false_alarms", "toxic_posts"),
        [(phrase, in_wrong[phrase], in_right[phrase]) for phrase in phrases],
    )
    note = (
        f"The model flagged {len(wrong)} clean post(s), and those with the highest scores are shown. "
        "Words that are marked often here and seldom in toxic posts may belong in a policy's allow list."
    )
    worst = sorted(wrong, key=lambda index: -found[index].score)[:EXAMPLES_SHOWN]
    examples = [_example(corpus, run, index, run.predictions[index]) for index in worst]
    return Section("Worst false alarms", note, tables=[table], examples=examples)


def _posts_by_phrase(detections: Iterable[Detection]) -> Counter[str]:
    return Counter(phrase for found in detections for phrase in {span.text.casefold() for span in found.spans})


def _misses(corpus: Corpus[JudgedPost], run: Run, missed: Sequence[int]) -> Section:
    posts = corpus.posts
    found = run.detections
    worst = sorted(missed, key=lambda index: found[index].score)[:EXAMPLES_SHOWN]
    suspected = _suspected_words([posts[index] for index in worst], run)
    note = f"The model missed {len(missed)} toxic post(s), and those with the lowest scores are shown. "
    if run.moderates:
        note += "The predicted words are those that the model would have marked, had it flagged the post. "
    note += (
        "The table shows words that are common here and rare in clean posts. Your site's slang may belong in a "
        "policy's block list, but read the posts first: harmless words, and the names of those attacked, appear too."
    )
    table = _words_behind_misses([posts[index] for index in missed], [post for post in posts if not post.toxic])
    examples = [_example(corpus, run, index, offsets) for index, offsets in zip(worst, suspected, strict=True)]
    return Section("Worst misses", note, tables=[table], examples=examples)


def _suspected_words(posts: Sequence[Post], run: Run) -> list[Offsets]:
    if not (run.model and run.moderates):
        return [frozenset()] * len(posts)
    taggings = tag_in_batches(run.model, posts, run.policy.overridden("moderation", 0.0))
    return [offsets_of(tagging.detection().spans) for tagging in taggings]


def _words_behind_misses(missed: Sequence[Post], clean: Sequence[Post]) -> ResultTable:
    """The words that are at least twice as common in missed posts as in clean ones, by how many times."""
    in_missed = _posts_by_word(missed)
    in_clean = _posts_by_word(clean)
    # A further clean post is counted for every word, so that a rare word does not lead by chance.
    ratios = {
        word: (count / len(missed)) / ((in_clean[word] + 1) / (len(clean) + 1))
        for word, count in in_missed.items()
        if count > 1 and not _is_punctuation(word)
    }
    words = sorted((word for word in ratios if ratios[word] >= 2), key=lambda word: (-ratios[word], word))
    rows = [(word, in_missed[word], in_clean[word]) for word in words[:TOP_WORDS]]
    return ResultTable("The words behind misses", ("word", "missed_posts", "clean_posts"), rows)


def _posts_by_word(posts: Iterable[Post]) -> Counter[str]:
    return Counter(word for post in posts for word in set(_WORDS.word_texts(post)))


def _is_punctuation(word: str) -> bool:
    """One mark, however often it is repeated. An emoticon or an emoji may be what gives offence."""
    return word.isascii() and not word.isalnum() and len(set(word)) == 1


def _example(corpus: Corpus[JudgedPost], run: Run, index: int, marked: Offsets) -> ShownPost:
    found = run.detections[index]
    caption = f"{corpus.place(index)}: score {found.score:.3f}, {'flagged' if found.toxic else 'not flagged'}"
    labels = dict.fromkeys(span.label for span in found.spans)
    if labels:
        caption += f", marked as {', '.join(labels)}"
    if found.reasons:
        caption += f" (policy: {'; '.join(found.reasons)})"
    return example(caption, corpus.posts[index].text, corpus.posts[index].offsets, marked)
