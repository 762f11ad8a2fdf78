"""Step 3, adapt: what a run of `adapt` has learnt, how that changes a passage's scores, and the file that holds it.

Only hashes are ever stored. Saved models depend on every rule here, so a change needs a new format version.
"""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from sinai_spans.models.config import Adaptation
from sinai_spans.moderator.deciding import Criteria, capped_label_scores
from sinai_spans.moderator.passages import Passage
from sinai_spans.moderator.scoring import PassageScore, ngram_slices
from sinai_spans.moderator.settings import log_odds, probability
from sinai_spans.text.words import Memo, is_word

BUCKETS = 2**20
MAX_CHARACTERS = 30  # of a word; the rest of a longer one does not count

MOST_LOG_ODDS = 12.0
NEVER = -100.0  # the intercept of a line that gives no probability at all
UNRELATED = -2.0  # under this similarity, a passage has nothing in common with the site's
HARMS = ("threat", "identity_attack", "self_harm")
CLEAN = -1  # the correction of a clean post. That of a toxic post is the index of its passage to flag.

HEAVY_WEIGHT = 1.0  # of log odds, in a passage of that word alone
SHARE_OF_HEAVIEST = 0.7
LABEL_SHARE = 0.25  # of a passage's score, for a label to name the site's words in it

Weights = NDArray[np.float32]
Arrays = dict[str, NDArray[Any]]


class Terms:
    """The distinct words and pairs of a passage, each by its key."""

    __slots__ = ("keys", "length", "pairs", "words")

    def __init__(self, words: Sequence[str]) -> None:
        keys = word_keys(words)
        self.words = dict(zip(keys, words, strict=True))
        self.pairs = set(pair_keys(keys))
        self.keys = [*self.words, *self.pairs]
        # The sum of the weights is divided by this. Past 64 words that is a mean, so that length alone says nothing.
        self.length = max(math.sqrt(len(self.words)), len(self.words) / 8, 1.0)


def word_keys(words: Sequence[str]) -> list[int]:
    """A 32-bit hash of each word, whatever its case."""
    return list(map(_KEYS.__getitem__, words))


def pair_keys(keys: Sequence[int]) -> list[int]:
    """From the keys of some words, a key for each but the last, with the word after it."""
    return [(one * 0x9E3779B1 + other) & 0xFFFFFFFF for one, other in pairwise(keys)]


def text_key(passages: Sequence[Passage]) -> int:
    """A 64-bit hash of all the words. It is cryptographic, so that no one can write abuse with a clean post's hash."""
    text = "\n".join(" ".join(passage.words) for passage in passages).lower()
    return int.from_bytes(blake2b(text.encode("utf-8", "replace"), digest_size=8).digest(), "big")


def word_buckets(word: str) -> list[int]:
    """The buckets of the whole word and of its n-grams."""
    padded = _padded(word).encode("utf-32-le", "replace")
    ngrams = {crc32(padded[ngram]) % BUCKETS for ngram in ngram_slices(len(padded))}
    return [_KEYS[word] % BUCKETS, *ngrams]


def _padded(word: str) -> str:
    return f" {word[:MAX_CHARACTERS].lower()} "


def _word_key(word: str) -> int:
    return crc32(_padded(word).encode("utf-8", "replace"))


_KEYS = Memo(_word_key)


def clipped_log_odds(score: float) -> float:
    return min(max(log_odds(score), -MOST_LOG_ODDS), MOST_LOG_ODDS)


class Evidence(NamedTuple):
    """What an adapter reads of a passage, besides its scores."""

    terms: Terms
    stage: int  # at which it left the network
    state: Weights  # the mean of the encoder's states there


class Earlier(NamedTuple):
    """What the network, with any earlier adapters, says of a passage."""

    score: float
    is_flagged: bool
    harm: float  # its score as a threat, hate or suicide bait, if it is flagged


class Head:
    """A logistic regression on earlier log odds, a state and the n-grams of the terms.

    Args:
        lines: A row for each stage: the weight of the log odds, the intercept, and the weights of the state.
        ngrams: A weight for each bucket.
    """

    def __init__(self, lines: Weights, ngrams: Weights) -> None:
        self.lines = lines
        self.ngrams = ngrams
        self.word_weights = Memo(self._word_weight)
        # For a few values at a time, lists and a memory view are several times as quick as NumPy's indexing.
        self._by_stage = [(float(line[0]), float(line[1]), line[2:]) for line in lines]
        self._buckets = ngrams.data

    def log_odds(self, earlier_odds: float, evidence: Evidence) -> float:
        slope, intercept, state_weights = self._by_stage[evidence.stage]
        terms = evidence.terms
        from_words = sum(map(self.word_weights.__getitem__, terms.words.values()))
        from_pairs = sum([self._buckets[key % BUCKETS] for key in terms.pairs])
        from_state = float(state_weights.dot(evidence.state))
        return slope * earlier_odds + intercept + from_state + (from_words + from_pairs) / terms.length

    def _word_weight(self, word: str) -> float:
        return sum(map(self._buckets.__getitem__, word_buckets(word)))


class Signals(NamedTuple):
    """What the parts of an adapter say of a passage."""

    score: float  # the regression's
    similarity: float  # the log odds that it is the site's
    slang: float  # the score of its slang, or 0
    is_tolerated: bool  # whether all of its words are tolerated


class Guard(NamedTuple):
    """The threshold, and the limits on changing an earlier verdict, which keep a model from forgetting."""

    threshold: float
    least_similarity: float  # a passage is newly flagged only if its similarity reaches this
    most_harm: float  # a flagged passage with more harm than this stays flagged, unless it is tolerated
    least_similarity_to_clear: float  # and so does any whose similarity is under this

    def limit(self, signals: Signals, earlier: Earlier) -> float:
        """The regression's score of a passage, within the limits.

        A passage that keeps its verdict lands just on that side of the threshold, still in the regression's order. The
        less it resembles the site's, the further it goes from there towards its earlier score.
        """
        score, similarity, slang, is_tolerated = signals
        distance = min(max(UNRELATED - similarity, 0.0), 1.0)
        is_harmful = earlier.harm > self.most_harm and not is_tolerated
        if earlier.is_flagged:
            if score < self.threshold and (similarity < self.least_similarity_to_clear or is_harmful):
                score = self.threshold + 0.1 * score * (1 - self.threshold)
            score += distance * max(earlier.score - score, 0.0)
        elif score >= self.threshold and similarity < self.least_similarity:
            score = self.threshold * (0.9 + 0.09 * score)
            score -= distance * max(score - earlier.score, 0.0)
        if is_harmful:
            score = max(score, earlier.harm)
        return max(score, slang, self.threshold) if slang else score


@dataclass(frozen=True)
class Adapter:
    toxic: Head  # that the site's moderators would call a passage toxic
    similarity: Head  # that a passage is the site's, and not an ordinary sentence from elsewhere
    labels: Mapping[str, Head]  # that a toxic passage has the label
    guard: Guard
    tolerated: Set[int]  # the keys of the words that stand in flagged passages of several clean posts
    # These two include what still holds of any earlier adapter's.
    slang: Mapping[int, float]  # by a term's key, the least score of a passage that holds it
    corrections: Mapping[int, int]  # by a post's key
    sentence_corrections: Mapping[int, bool] = field(default_factory=dict)  # by a passage's key. Only format 2 has any.

    def score(self, earlier: Earlier, evidence: Evidence) -> float:
        """The probability that the site's moderators would call the passage toxic."""
        score = probability(self.toxic.log_odds(clipped_log_odds(earlier.score), evidence))
        slang = max((self.slang[key] for key in self.slang.keys() & evidence.terms.keys), default=0.0)
        if score < self.guard.threshold and not earlier.is_flagged and not slang:
            return score
        similarity = self.similarity.log_odds(0.0, evidence)
        is_tolerated = evidence.terms.words.keys() <= self.tolerated
        return self.guard.limit(Signals(score, similarity, slang, is_tolerated), earlier)

    def label_scores(
        self, score: float, labels: Sequence[str], earlier: Sequence[float], evidence: Evidence
    ) -> list[float]:
        """The score of each of `labels`, in a passage of this `score`. A learnt label's score can only rise."""
        scores = list(earlier)
        for label, head in self.labels.items():
            index = labels.index(label)
            if scores[index] < score:
                share = probability(head.log_odds(clipped_log_odds(scores[index]), evidence))
                scores[index] = max(scores[index], score * share)
        return scores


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
        self.corrections: Mapping[int, int] = adapters[-1].corrections if adapters else {}
        self.sentence_corrections: Mapping[int, bool] = adapters[-1].sentence_corrections if adapters else {}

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
        """The scores of one post's passages. A correction holds for the very post that was judged, and no other."""
        verdicts: list[bool | None] = [None] * len(passages)
        correction = self.corrections.get(text_key(passages))
        if correction == CLEAN:
            verdicts = [False] * len(passages)
        elif correction is not None:
            verdicts[correction] = True
        elif self.sentence_corrections:
            verdicts = [self.sentence_corrections.get(text_key([passage])) for passage in passages]
        return list(map(self.adapt_passage, passages, scores, verdicts))

    def adapt_passage(self, passage: Passage, scored: PassageScore, verdict: bool | None = None) -> PassageScore:
        """A passage is adapted by itself, so that no other can lower its score. `verdict` is the moderators' own."""
        window = scored.worst_window
        assert window.state is not None
        evidence = Evidence(Terms(passage.words), window.stage, window.state)

        score = scored.score
        label_scores = capped_label_scores(scored, self._network) + self._added_scores
        threshold = self._network.threshold
        for adapter in self.adapters:
            earlier = self.earlier(score, label_scores, threshold)
            score = adapter.score(earlier, evidence) if verdict is None else float(verdict)
            label_scores = adapter.label_scores(score, self.criteria.scored_labels, label_scores, evidence)
            threshold = adapter.guard.threshold
        return PassageScore(score, label_scores, scored.windows)

    def earlier(self, score: float, label_scores: Sequence[float], threshold: float) -> Earlier:
        """A passage's scores at `threshold`, as the next adapter takes them."""
        if score < threshold:
            return Earlier(score, False, 0.0)
        harm = max((label_scores[column] for column in self._harm_columns), default=0.0)
        return Earlier(score, True, min(harm, score))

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


def adapter_file(index: int) -> str:
    return f"adaptation-{index}.safetensors"


def write_adapter(adapter: Adapter, path: Path) -> None:
    """Most buckets are empty, so only the others are stored. Sorted keys say nothing of the order of the posts."""
    slang = dict(sorted(adapter.slang.items()))
    corrections = dict(sorted(adapter.corrections.items()))
    arrays: Arrays = {
        "guard": np.array(adapter.guard),
        "tolerated": np.array(sorted(adapter.tolerated), np.uint32),
        "slang.keys": np.array(list(slang), np.uint32),
        "slang.scores": np.array(list(slang.values()), np.float64),
        "corrections.keys": np.array(list(corrections), np.uint64),
        "corrections.passages": np.array(list(corrections.values()), np.int32),
    }
    for index, head in enumerate([adapter.toxic, adapter.similarity, *adapter.labels.values()]):
        buckets = np.flatnonzero(head.ngrams).astype(np.uint32)
        arrays[f"head{index}.lines"] = head.lines
        arrays[f"head{index}.buckets"] = buckets
        arrays[f"head{index}.ngrams"] = head.ngrams[buckets]
    save_file(arrays, path)


def read_adapters(folder: Path, records: Sequence[Adaptation]) -> list[Adapter]:
    """`records` are the entries in the folder's `config.json`, with each file's version and the names of its labels."""
    return [_read_adapter(folder / adapter_file(index), record) for index, record in enumerate(records)]


def _read_adapter(path: Path, record: Adaptation) -> Adapter:
    arrays = _migrate(load_file(path), record.format_version)

    def table(keys: str, values: str) -> dict[int, Any]:
        """It is empty if the file's format has no such values."""
        return dict(zip(arrays[keys].tolist(), arrays[values].tolist(), strict=True)) if values in arrays else {}

    def head(index: int) -> Head:
        ngrams = np.zeros(BUCKETS, np.float32)
        ngrams[arrays[f"head{index}.buckets"]] = arrays[f"head{index}.ngrams"]
        return Head(arrays[f"head{index}.lines"], ngrams)

    return Adapter(
        toxic=head(0),
        similarity=head(1),
        labels={label: head(index) for index, label in enumerate(record.labels, 2)},
        guard=Guard(*arrays["guard"].tolist()),
        tolerated=set(arrays["tolerated"].tolist()),
        slang=table("slang.keys", "slang.scores"),
        corrections=table("corrections.keys", "corrections.passages"),
        sentence_corrections=table("corrections.keys", "corrections.toxic"),
    )


def _migrate(arrays: Arrays, version: int) -> Arrays:
    """Before format 3 no word was tolerated. Format 1 cleared from a similarity of 0, and had labels at one stage."""
    migrated = {"tolerated": np.zeros(0)} | arrays
    if version == 1:
        migrated["guard"] = np.append(arrays["bars"], 0.0)
        for name, lines in arrays.items():
            if name.endswith(".lines"):
                migrated[name] = np.zeros_like(arrays["head0.lines"])
                migrated[name][:, 1] = NEVER
                migrated[name][-len(lines) :] = lines
    return migrated
