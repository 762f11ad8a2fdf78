"""Step 3, adapt: each passage's scores as one site sees them, and the words that the site flags it for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sinai_spans.families.moderator.adaptation.adapter import Adapter, Earlier, Evidence
from sinai_spans.families.moderator.adaptation.terms import Terms, pair_keys, passage_key, word_keys
from sinai_spans.families.moderator.deciding import Criteria, capped_label_scores
from sinai_spans.families.moderator.passages import Passage
from sinai_spans.families.moderator.scoring import PassageScore

HARMS = ("threat", "identity_attack")
HEAVY_WEIGHT = 1.0  # of log odds, in a passage of that word alone
SHARE_OF_HEAVIEST = 0.7
LABEL_SHARE = 0.25  # of a passage's score, for a label to name the site's words in it


class SiteWords(NamedTuple):
    """The words of a passage that the site, and not the network, has taught the model to mark."""

    scores: dict[int, float]  # by the word's index
    label: str
    are_enough: bool  # whether they alone explain the flag, so that the network's spans are not wanted


NO_WORDS = SiteWords({}, "", are_enough=False)


class SiteAdaptation:
    """The adapters of a folder, which apply one after another.

    Args:
        adapters: In the order in which they were fitted. With none, no score changes.
        network: The threshold and labels before adaptation. `criteria` has those after it.
    """

    def __init__(self, adapters: Sequence[Adapter], network: Criteria) -> None:
        self.adapters = adapters
        self.slang: Mapping[int, float] = adapters[-1].slang if adapters else {}
        self.corrections: Mapping[int, bool] = adapters[-1].corrections if adapters else {}

        learnt = dict.fromkeys(label for adapter in adapters for label in adapter.labels)
        added = [label for label in learnt if label not in network.scored_labels]
        self.criteria = network._replace(
            threshold=adapters[-1].guard.threshold if adapters else network.threshold,
            scored_labels=(*network.scored_labels, *added),
            span_labels=(*network.span_labels, *added),
        )
        self._network = network
        self._added_scores = [0.0] * len(added)
        self._harm_columns = [index for index, label in enumerate(network.scored_labels) if label in HARMS]
        self._kinds = [label for label in self.criteria.span_labels if label in learnt or label not in network.topics]

    def adapt(self, passages: Sequence[Passage], scores: Sequence[PassageScore]) -> list[PassageScore]:
        """Each passage is adapted by itself, so that no other can lower its score."""
        return [self._adapt(passage, score) for passage, score in zip(passages, scores, strict=True)]

    def earlier(self, score: float, label_scores: Sequence[float], threshold: float) -> Earlier:
        """A passage's scores at `threshold`, as the next adapter takes them."""
        if score < threshold:
            return Earlier(score, False, 0.0)
        return Earlier(score, True, max((label_scores[column] for column in self._harm_columns), default=0.0))

    def words_to_mark(self, passage: Passage, score: PassageScore) -> SiteWords:
        """The slang of a flagged passage. If it has none and the network would pass it, its heaviest words."""
        slang = self.slang_words(passage, score)
        if max(window.score for window in score.windows) >= self._network.threshold:
            return slang
        scores = slang.scores or dict.fromkeys(self._heaviest_words(passage), score.score)
        return SiteWords(scores, slang.label, are_enough=bool(scores))

    def slang_words(self, passage: Passage, score: PassageScore) -> SiteWords:
        """Each word that is the site's slang, alone or with its neighbour."""
        keys = word_keys(passage.words)
        scores: dict[int, float] = {}
        for index, key in enumerate(pair_keys(keys)):
            if key in self.slang:
                scores |= dict.fromkeys([index, index + 1], self.slang[key])
        scores |= {index: self.slang[key] for index, key in enumerate(keys) if key in self.slang}
        return SiteWords(scores, self._likeliest_label(score), are_enough=False)

    def _adapt(self, passage: Passage, scored: PassageScore) -> PassageScore:
        window = scored.worst_window
        assert window.state is not None
        evidence = Evidence(Terms(passage.words), window.stage, window.state)
        correction = self.corrections.get(passage_key(passage.words))

        score = scored.score
        label_scores = capped_label_scores(scored, self._network) + self._added_scores
        threshold = self._network.threshold
        for adapter in self.adapters:
            if correction is None:
                score = adapter.score(self.earlier(score, label_scores, threshold), evidence)
            else:
                score = float(correction)
            if adapter.labels:
                label_scores = adapter.label_scores(score, self.criteria.scored_labels, label_scores, evidence)
            threshold = adapter.guard.threshold
        return PassageScore(score, label_scores, scored.windows)

    def _heaviest_words(self, passage: Passage) -> list[int]:
        """The words whose n-grams raise the score most, such as a new spelling of the slang. There may be none."""
        weights = [sum(adapter.toxic.word_weights[word] for adapter in self.adapters) for word in passage.words]
        weights = [weight if is_word(word) else 0.0 for word, weight in zip(passage.words, weights, strict=True)]
        least = max(HEAVY_WEIGHT, SHARE_OF_HEAVIEST * max(weights))
        return [index for index, weight in enumerate(weights) if weight >= least]

    def _likeliest_label(self, scored: PassageScore) -> str:
        """Slang that no label accounts for is `other`, as a blocked word is."""
        by_label = dict(zip(self.criteria.scored_labels, scored.label_scores, strict=True))
        likeliest = max(self._kinds or self.criteria.span_labels, key=lambda label: by_label.get(label, 0.0))
        is_unsure = by_label.get(likeliest, 0.0) < LABEL_SHARE * scored.score
        return "other" if is_unsure and "other" in self.criteria.span_labels else likeliest


def is_word(token: str) -> bool:
    """Whether it is more than ASCII punctuation."""
    return not token.isascii() or any(map(str.isalnum, token))
