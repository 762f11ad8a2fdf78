"""A Hugging Face token classifier as a scorer. Each word has the scores of its first sub-word."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers import AutoConfig, AutoModelForTokenClassification

from sinai_spans.decoding.raters import Floats
from sinai_spans.embeddings.encoder import MAX_SUBWORDS, Encoder, EncoderSource
from sinai_spans.errors import InputError
from sinai_spans.models.choice import ModelChoice
from sinai_spans.networks.base import device_for
from sinai_spans.text.subwords import Window
from sinai_spans.text.tags import TagCodec


class _WholeClassifier:
    """Loads a token classifier only if its files hold every weight. transformers would draw the others at random."""

    @staticmethod
    def from_pretrained(name: str, **options: Any) -> Any:
        model, report = AutoModelForTokenClassification.from_pretrained(name, output_loading_info=True, **options)
        missing = sorted(report["missing_keys"])
        if missing:
            raise ValueError(f"it has no weights for {', '.join(missing[:3])}, and so would tag at random")
        return model


class TokenClassifierScorer(Encoder):
    """An encoder whose states are its classifier's logits."""

    def __init__(self, choice: ModelChoice) -> None:
        source = EncoderSource(
            str(choice.path), "", True, f"Check that {choice.name} is a whole, trained token classifier."
        )
        config = source.load(AutoConfig, trust_remote_code=False)
        architectures = config.architectures or ["model of no stated kind"]
        if not any(name.endswith("ForTokenClassification") for name in architectures):
            # transformers would give it a classifier with random weights.
            raise InputError(f"{choice.name} is a {architectures[0]}, not a token classifier, so it marks no spans.")
        super().__init__(source, MAX_SUBWORDS, kind=_WholeClassifier)
        self.to(device_for(choice)).eval()
        self.width = config.num_labels
        self.scheme = TagCodec(str(config.id2label[index]) for index in range(config.num_labels))

    def forward(self, windows: Sequence[Window], layers: str = "last") -> Tensor:
        ids, real = self.padded(windows)
        logits: Tensor = self.run(ids, real).logits[real]
        return logits

    def word_scores(self, posts: Sequence[Sequence[str]]) -> list[Floats]:
        return [logits.cpu().double().numpy() for logits in self.word_states(posts)]
