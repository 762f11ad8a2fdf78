"""The words that a post is flagged for, where the site and not the network has taught them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import punctuation

from sinai_spans.decoding.tagging import Tagging
from sinai_spans.families.moderator.adaptation.adapter import Adapter
from sinai_spans.families.moderator.adaptation.fragments import fold, pair_keys, word_key
from sinai_spans.text.splitters import Word, is_blank
from sinai_spans.text.tags import WordSpan

TELLING_WEIGHT = 1.0  # of log odds, in a post of that word alone
SHARE_OF_HEAVIEST = 0.7


def slang_words(words: Sequence[Word], adapter: Adapter) -> dict[Word, float]:
    """Each word that is the site's slang, alone or with its neighbour, and its score."""
    keys, found = list(map(word_key, fold(word.text for word in words))), dict[Word, float]()
    for index, key in enumerate(pair_keys(keys)):
        if key in adapter.slang:
            found |= dict.fromkeys(words[index : index + 2], adapter.slang[key])
    return found | {word: adapter.slang[key] for word, key in zip(words, keys, strict=True) if key in adapter.slang}


def telling_words(words: Sequence[Word], adapters: Sequence[Adapter]) -> list[Word]:
    """The words whose n-grams raise the score most, such as a new spelling of the slang. There may be none."""
    weights = {
        word: sum(adapter.toxic.word_weight(text) for adapter in adapters)
        for word, text in zip(words, fold(word.text for word in words), strict=True)
        if text.strip(punctuation)
    }
    least = max(TELLING_WEIGHT, SHARE_OF_HEAVIEST * max(weights.values(), default=0.0))
    return [word for word, weight in weights.items() if weight >= least]


def with_words(tagging: Tagging, scores: Mapping[Word, float], label: str) -> Tagging:
    """The tagging with these words marked too. Neighbours among them share a span, and its own spans stay."""
    if not scores:
        return tagging
    words = sorted({*tagging.words, *scores}, key=lambda word: word.start)
    places = {word: index for index, word in enumerate(words)}
    spans = [
        WordSpan(places[tagging.words[first]], places[tagging.words[stop - 1]] + 1, own)
        for first, stop, own in tagging.spans
    ]
    taken = {index for first, stop, _ in spans for index in range(first, stop)}
    added: list[WordSpan] = []
    for index in sorted({places[word] for word in scores} - taken):
        joins = added and added[-1].stop == index and is_blank(tagging.text[words[index - 1].end : words[index].start])
        added.append(WordSpan(added.pop().first if joins else index, index + 1, label))
    chances = dict(zip(tagging.words, tagging.probabilities, strict=True))
    probabilities = [max(chances.get(word, 0.0), scores.get(word, 0.0)) for word in words]
    return replace(
        tagging, words=words, probabilities=probabilities, spans=sorted(spans + added), label_probabilities={}
    )
