"""The report on posts that are judged as a whole."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sinai_spans.corpus.formats.labelled import Corpus
from sinai_spans.evaluation.breakdown import TOP_WORDS
from sinai_spans.evaluation.runs import Run
from sinai_spans.evaluation.span_results import Results
from sinai_spans.evaluation.summary import RATES, result_tables
from sinai_spans.evaluation.tables import Table
from sinai_spans.models.base import tag_in_batches
from sinai_spans.reports.charts import chart
from sinai_spans.reports.page import EXAMPLES_SHOWN, Example, Section, example, render_page
from sinai_spans.spans import JudgedPost, Offsets, Post, offsets_of
from sinai_spans.text.analyzer import Analyzer

_WORDS = Analyzer("unicode", lowercase=True)


def render(corpus: Corpus[JudgedPost], run: Run, results: Results) -> str:
    """Write the page about a model's `results`."""
    tables = result_tables(results)
    sections = [_thresholds(results["thresholds"], tables.pop("thresholds"))]
    if tables:
        note = "A label's score is compared with the file's ratings of that label, or else with its verdicts."
        sections.append(Section("Breakdown", note if "labels" in tables else "", tables=list(tables.values())))
    return render_page(corpus, run, results, [*sections, _false_alarms(corpus, run), _misses(corpus, run)])


def _thresholds(rows: Sequence[Results], table: Table) -> Section:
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


def _false_alarms(corpus: Corpus[JudgedPost], run: Run) -> Section:
    found = run.detections
    flagged = [index for index, detection in enumerate(found) if detection.toxic]
    flagged.sort(key=lambda index: -found[index].score)
    wrong = [index for index in flagged if not corpus.posts[index].toxic]
    in_wrong: Counter[str] = Counter()
    in_right: Counter[str] = Counter()
    for index in flagged:
        counts = in_right if corpus.posts[index].toxic else in_wrong
        counts.update({span.text.casefold() for span in found[index].spans})
    phrases = sorted(in_wrong, key=lambda phrase: (-in_wrong[phrase], in_right[phrase], phrase))[:TOP_WORDS]
    table = Table(
        "The words behind false alarms",
        ("marked_words", "false_alarms", "toxic_posts"),
        [(phrase, in_wrong[phrase], in_right[phrase]) for phrase in phrases],
    )
    note = (
        f"{len(wrong)} clean post(s) were flagged, and those with the highest scores are shown. "
        "Words that are marked often here and seldom in toxic posts may belong in a policy's allow list."
    )
    examples = [_example(corpus, run, index, run.predictions[index]) for index in wrong[:EXAMPLES_SHOWN]]
    return Section("Worst false alarms", note, tables=[table], examples=examples)


def _misses(corpus: Corpus[JudgedPost], run: Run) -> Section:
    posts = corpus.posts
    found = run.detections
    missed = [index for index, post in enumerate(posts) if post.toxic and not found[index].toxic]
    worst = sorted(missed, key=lambda index: found[index].score)[:EXAMPLES_SHOWN]
    suspected = _suspected_words([posts[index] for index in worst], run)
    note = f"{len(missed)} toxic post(s) were not flagged, and those with the lowest scores are shown. "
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


def _words_behind_misses(missed: Sequence[Post], clean: Sequence[Post]) -> Table:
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
    return Table("The words behind misses", ("word", "missed_posts", "clean_posts"), rows)


def _posts_by_word(posts: Iterable[Post]) -> Counter[str]:
    return Counter(word for post in posts for word in set(_WORDS.word_texts(post)))


def _is_punctuation(word: str) -> bool:
    """One mark, however often it is repeated. An emoticon or an emoji may be what gives offence."""
    return word.isascii() and not word.isalnum() and len(set(word)) == 1


def _example(corpus: Corpus[JudgedPost], run: Run, index: int, marked: Offsets) -> Example:
    found = run.detections[index]
    caption = f"{corpus.place(index)}: score {found.score:.3f}"
    labels = dict.fromkeys(span.label for span in found.spans)
    if labels:
        caption += f", marked as {', '.join(labels)}"
    if found.decided_by:
        caption += f", with the policy's {' and '.join(found.decided_by)}"
    return example(caption, corpus.posts[index].text, corpus.posts[index].offsets, marked)
