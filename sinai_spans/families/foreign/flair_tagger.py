"""A tagger that plain Flair saved, as a scorer.

Flair's confidences are not a CRF's marginals, so the scores are read at the tagger's last layer and decoded here.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

import sinai_spans.embeddings.stack  # noqa: F401  (registers the embeddings of a tagger that `to_flair` gave)
from sinai_spans.decoding.crf import CRF_ENDS, Transitions
from sinai_spans.decoding.raters import Floats
from sinai_spans.errors import InputError, first_line
from sinai_spans.models.choice import ModelChoice
from sinai_spans.networks.base import device_for
from sinai_spans.quiet_flair import SequenceTagger, TokenClassifier, evaluating, flair, flair_device, to_sentence
from sinai_spans.text.tags import TagCodec


class FlairScorer:
    def __init__(self, choice: ModelChoice) -> None:
        self._tagger = open_flair_tagger(choice)
        names = self._tagger.label_dictionary.get_items()
        self._columns = [index for index, name in enumerate(names) if name not in CRF_ENDS]
        # Flair joins words only by the prefixes of their tags.
        self.scheme = TagCodec([names[index] for index in self._columns], span_per_token=True)

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        """Each post goes alone, since Flair would take a batch's other posts for its context."""
        layer = self._tagger.linear if isinstance(self._tagger, SequenceTagger) else self._tagger.decoder
        outputs: list[Tensor] = []
        with evaluating(self._tagger), layer.register_forward_hook(lambda _, __, output: outputs.append(output)):
            for words in posts:
                self._tagger.predict(to_sentence(words))
        pairs = zip(posts, outputs, strict=True)
        return [output.reshape(len(words), -1)[:, self._columns].cpu().double().numpy() for words, output in pairs]

    def transitions(self) -> Transitions:
        if not getattr(self._tagger, "use_crf", False):
            return Transitions.free(len(self._columns))
        start, stop = map(self._tagger.label_dictionary.get_idx_for_item, CRF_ENDS)
        steps = self._tagger.crf.transitions.detach().cpu().numpy().T  # (from, to)
        tags = self._columns
        return Transitions(steps[start, tags], steps[np.ix_(tags, tags)], steps[tags, stop])


def open_flair_tagger(choice: ModelChoice) -> SequenceTagger | TokenClassifier:
    """The chosen tagger. One that is in memory stays on its device."""
    if choice.flair_tagger is not None:
        if not isinstance(choice.flair_tagger, SequenceTagger | TokenClassifier):
            raise InputError(f"{choice.name} is neither a SequenceTagger nor a TokenClassifier, so it marks no spans.")
        if choice.device:
            raise InputError("A tagger that is in memory runs where it is. Move it with its own `to`, not by `device`.")
        return choice.flair_tagger
    with flair_device(device_for(choice)):
        try:  # given a path, `load` would take one that it cannot read for a name to download
            state = flair.file_utils.load_torch_state(str(choice.path))
        except Exception as error:  # a pickle can raise anything
            raise InputError(f"{choice.name} is not a whole Flair model: {first_line(error)}.") from error
        return _tagger_class(state, choice.name).load(state)


def _tagger_class(state: object, name: str) -> type[SequenceTagger | TokenClassifier]:
    """Files from before Flair 0.12 do not name their class."""
    stored = state if isinstance(state, dict) else {}
    if "tag_dictionary" in stored and "use_crf" in stored:
        return SequenceTagger  # type: ignore[no-any-return]
    if stored.get("__cls__") in ("TokenClassifier", "WordTagger"):
        return TokenClassifier  # type: ignore[no-any-return]
    raise InputError(f"{name} holds neither a SequenceTagger nor a TokenClassifier of Flair's.")
