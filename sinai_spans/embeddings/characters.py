"""Flair's character embeddings: a small BiLSTM over each word's characters, trained with the tagger."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sinai_spans.embeddings.lookup import readable
from sinai_spans.embeddings.quiet_flair import CharacterEmbeddings, Dictionary, Sentence, register_embeddings
from sinai_spans.layers.bilstm import bilstm


def alphabet_of(posts: Iterable[Sequence[str]]) -> list[str]:
    """A character that occurs once is left out, so that the unknown character is trained too."""
    counts = Counter(character for words in posts for word in words for character in readable(word))
    return sorted(character for character, count in counts.items() if count > 1)


@register_embeddings
class SinaiSpansCharacters(CharacterEmbeddings):
    """Flair's weights with another forward pass.

    Flair's own gives a word that a sentence repeats the vector of some other word, and reads the backward LSTM's state
    when it has seen only the last character.
    """

    @classmethod
    def of(cls, alphabet: Sequence[str], name: str) -> "SinaiSpansCharacters":
        dictionary = Dictionary()
        for character in alphabet:
            dictionary.add_item(character)
        return cls(dictionary, name=name)

    def word_vectors(self, words: Sequence[str]) -> Tensor:
        """(words, width): the last state of each direction. A word that is repeated is read once."""
        device = self.char_embedding.weight.device
        rows = {word: row for row, word in enumerate(dict.fromkeys(words))}
        spellings = [torch.tensor(self.char_dictionary.get_idx_for_items(list(readable(word)))) for word in rows]
        lengths = torch.tensor(list(map(len, spellings)), device=device)
        characters = self.char_embedding(pad_sequence(spellings, batch_first=True).to(device))
        ahead, behind = bilstm(self.char_rnn, characters, lengths).chunk(2, dim=2)
        vectors = torch.cat([ahead[torch.arange(len(rows), device=device), lengths - 1], behind[:, 0]], dim=1)
        return vectors[[rows[word] for word in words]]

    def _add_embeddings_internal(self, sentences: list[Sentence]) -> list[Sentence]:
        tokens = [token for sentence in sentences for token in sentence]
        if tokens:
            for token, vector in zip(tokens, self.word_vectors([token.text for token in tokens]), strict=True):
                token.set_embedding(self.name, vector)
        return sentences
