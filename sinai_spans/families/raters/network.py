"""The rater model's network: a fine-tuned encoder that scores the spans that one rater would mark.

Its head gives the scores that `decoding/raters.py` reads. It learns from the likelihood of the raters' own spans,
which is written here in torch so that it has a gradient.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from sinai_spans.decoding.raters import Columns
from sinai_spans.embeddings.encoder import first_subwords
from sinai_spans.embeddings.kernels import Dropout
from sinai_spans.families.raters.model import Member, RaterModel
from sinai_spans.families.raters.settings import RaterNetworkSettings
from sinai_spans.models.base import Model
from sinai_spans.models.settings import FineTuningSettings
from sinai_spans.networks.base import Example, FineTuned, RowNames
from sinai_spans.spans import Post
from sinai_spans.text.subwords import Window
from sinai_spans.text.tags import annotation_to_word_ranges, clip_ranges
from sinai_spans.text.words import Word

log = logging.getLogger(__name__)

IMPOSSIBLE = -1e4  # finite, so that no gradient is NaN


class RaterHead(nn.Module):
    clean_posts: Tensor
    most_raters: Tensor

    def __init__(self, width: int, settings: RaterNetworkSettings) -> None:
        super().__init__()
        rater_components = settings.rater_components
        post_components = settings.post_components
        self.rater_components = rater_components
        self.dropout = Dropout(settings.dropout)
        columns = sum(Columns.widths(rater_components, post_components))
        self.own = nn.Linear(width, columns)
        self.common = nn.Linear(width, 3, bias=False)  # start, inside and end, for every rater component
        self.short_panel = nn.Linear(width, columns)
        self.labels = nn.Linear(width, len(settings.labels)) if settings.labels else None
        for weight in (self.own.weight, self.own.bias, self.short_panel.weight, self.short_panel.bias):
            nn.init.zeros_(weight)
        # Components that start alike stay alike. So raters start from short spans to long, and posts from few to many.
        bias = Columns.split(self.own.bias.detach(), rater_components, post_components)
        bias.inside.copy_(-torch.logspace(0.3, -0.7, rater_components))
        bias.penalty.fill_(-3)
        bias.rater_weights.copy_(
            torch.outer(torch.linspace(-2, 0.5, post_components), torch.arange(rater_components)).flatten()
        )
        # Facts of the training corpus, which are saved with the weights.
        self.register_buffer("clean_posts", torch.tensor(False))
        self.register_buffer("most_raters", torch.tensor(1))

    def forward(self, states: Tensor, short_panel: Tensor | None = None) -> Tensor:
        """Scores (words, columns). `short_panel` (words,) is true in posts with fewer raters than a panel."""
        with torch.autocast(states.device.type, enabled=False):
            states = self.dropout(states.float())
            scores: Tensor = self.own(states)
            common = self.common(states)[:, :, None].expand(-1, -1, self.rater_components).flatten(1)
            scores = scores + nn.functional.pad(common, (0, scores.shape[1] - common.shape[1]))
            if short_panel is not None:
                scores = scores + short_panel[:, None] * self.short_panel(states)
            return scores if self.labels is None else torch.cat([scores, self.labels(states)], 1)


@dataclass(frozen=True, slots=True)
class SpanExample:
    window: Window
    label_votes: Tensor  # (words, labels)
    weight: float = 1.0


class RaterNetwork(FineTuned[RaterNetworkSettings]):
    head: RaterHead

    def new_head(self) -> RaterHead:
        return RaterHead(self.encoder.width, self.settings)

    def row_names(self, settings: FineTuningSettings) -> RowNames:
        return {"labels": settings.labels}

    @property
    def clean_posts(self) -> bool:
        return bool(self.head.clean_posts)

    @property
    def most_raters(self) -> int:
        return int(self.head.most_raters)

    @property
    def _panel_size(self) -> int:
        return min(self.settings.panel_size, self.most_raters)

    def as_model(self) -> Model:
        return RaterModel(self.settings, [Member(self.settings, self)])

    def start_training(self, posts: Sequence[Post], *, bf16: bool) -> list[Example[SpanExample]]:
        clean = self.settings.clean_posts
        if clean == "auto":
            clean = any(not annotation for post in posts for annotation in post.annotations)
        examples = [example for post in posts for example in self.examples(post, clean_posts=clean)]
        self.head.clean_posts.fill_(clean)
        self.head.most_raters.fill_(max((len(example.labels) for example in examples), default=1))
        log.info(
            "Learning from %d annotations, for a panel of %d in which a rater marks %s.",
            sum(len(example.labels) for example in examples),
            self._panel_size,
            "any number of spans" if clean else "at least one span",
        )
        return examples

    def loss(self, groups: Sequence[Sequence[Example[SpanExample]]], batch_posts: int) -> Tensor:
        states = self.group_states([example.inputs.window for example in group] for group in groups)
        return self.span_loss(states, [example for group in groups for example in group]) / batch_posts

    def span_loss(self, states: Tensor, examples: Sequence[Example[SpanExample]]) -> Tensor:
        """The negative log likelihood of all the raters' spans and their labels, given the states of all sub-words."""
        inputs = [example.inputs for example in examples]
        settings = self.settings
        lengths = [len(part.window.positions) for part in inputs]
        short_panel = None
        if settings.by_agreement:
            short = torch.tensor([len(example.labels) < self._panel_size for example in examples])
            short_panel = short.repeat_interleave(torch.tensor(lengths)).to(self.device)
        scores = self.head(states[first_subwords([part.window for part in inputs])], short_panel)
        annotations = [example.labels for example in examples]
        with torch.autocast(self.device.type, enabled=False):
            spans = log_likelihoods(
                scores.split(lengths), annotations, *settings.components, clean_posts=self.clean_posts
            )
            labels = Columns.split(scores, *settings.components).labels.log_softmax(1)
            votes = torch.cat([part.label_votes for part in inputs]).to(self.device)
            loss: Tensor = -(spans * spans.new_tensor([part.weight for part in inputs])).sum() - (votes * labels).sum()
        return loss

    def examples(self, post: Post, *, clean_posts: bool, weight: float = 1.0) -> list[Example[SpanExample]]:
        """A post that is longer than a window is learnt in parts."""
        words = self.settings.analyzer().words(post)
        annotations = [annotation_to_word_ranges(annotation, words) for annotation in post.annotations]
        votes = label_votes(post, words, self.settings.labels)
        examples = []
        for window in self.encoder.subwords.parts([word.text for word in words]):
            first = window.first_word
            length = len(window.positions)
            clipped = [clip_ranges(ranges, first, length) for ranges in annotations]
            kept = [ranges for ranges in clipped if ranges or clean_posts]
            if kept:
                inputs = SpanExample(window, votes[first : first + length], weight)
                examples.append(Example(len(window.ids), inputs, annotations_to_targets(kept, length)))
        return examples


def label_votes(post: Post, words: Sequence[Word], labels: Sequence[str]) -> Tensor:
    """(words, labels). The words of each rater's span share one vote."""
    votes = torch.zeros(len(words), len(labels))
    for span in (span for annotation in post.raters for span in annotation if span.label in labels):
        for first, stop in annotation_to_word_ranges((span,), words):
            votes[first:stop, labels.index(span.label)] += 1 / (stop - first)
    return votes


def annotations_to_targets(annotations: Sequence[Sequence[tuple[int, int]]], words: int) -> Tensor:
    """(raters, 3, words): where each rater's word ranges start, lie and end."""
    targets = torch.zeros(len(annotations), 3, words, dtype=torch.bool)
    for (starts, insides, ends), ranges in zip(targets, annotations, strict=True):
        for first, stop in ranges:
            starts[first] = True
            insides[first:stop] = True
            ends[stop - 1] = True
    return targets


def log_likelihoods(
    scores: Sequence[Tensor],
    labels: Sequence[Tensor],
    rater_components: int,
    post_components: int,
    *,
    clean_posts: bool,
) -> Tensor:
    """Of all the raters of each post together, (posts,). `scores` holds (words, columns) for each post."""
    padded = pad_sequence(list(scores), batch_first=True)
    lengths = torch.tensor([len(part) for part in scores], device=padded.device)
    words = Columns.split(padded, rater_components, post_components)  # each (posts, words, rater_components)
    means = padded.sum(1) / lengths[:, None]
    post = Columns.split(means, rater_components, post_components)  # each (posts, rater_components)
    total = _log_total(words, post.penalty, lengths)
    if clean_posts:
        total = torch.logaddexp(total, post.empty)

    marks = torch.zeros(len(labels), max(map(len, labels)), 3, padded.shape[1])
    for row, found in zip(marks, labels, strict=True):
        row[: len(found), :, : found.shape[2]] = found
    marks = marks.to(padded.device)
    spans = marks[:, :, 0].sum(2, keepdim=True)  # (posts, raters, 1)
    word_scores = torch.cat([words.start, words.inside, words.end], 1)
    weights = marks.flatten(2) @ word_scores  # (posts, raters, rater_components)
    weights = torch.where(spans > 0, weights + (spans - 1) * post.penalty[:, None], post.empty[:, None])

    priors = post.rater_weights.unflatten(1, (post_components, rater_components)).log_softmax(2)
    by_component = weights - total[:, None]
    by_rater = (by_component[:, :, None] + priors[:, None]).logsumexp(3)  # (posts, raters, post_components)
    present = torch.arange(marks.shape[1]) < torch.tensor(list(map(len, labels)))[:, None]
    by_post_component = (by_rater * present[:, :, None].to(padded.device)).sum(1)
    likelihoods: Tensor = (by_post_component + post.post_weights.log_softmax(1)).logsumexp(1)
    return likelihoods


def _log_total(words: Columns, penalty: Tensor, lengths: Tensor) -> Tensor:
    """The log weight of all annotations with a span, (posts, rater_components). No span can end in the padding."""
    padding = torch.arange(words.end.shape[1], device=lengths.device) >= lengths[:, None]
    ends = words.end.masked_fill(padding[:, :, None], IMPOSSIBLE)
    # As in `decoding/raters.py`: from each word on, the log weight of one or more spans, and of one under way.
    any_span = torch.full_like(penalty, IMPOSSIBLE)
    open_span = torch.full_like(penalty, IMPOSSIBLE)
    by_word = list(zip(words.start.unbind(1), words.inside.unbind(1), ends.unbind(1), strict=True))
    for start, inside, end in reversed(by_word):
        closing = end + torch.nn.functional.softplus(any_span + penalty)
        open_span = inside + torch.logaddexp(closing, open_span)
        any_span = torch.logaddexp(any_span, start + open_span)
    return any_span
