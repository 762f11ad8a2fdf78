"""A model that describes a post's raters, and leaves the answer to the panel decoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from sinai_spans.decoding.panel import Decoder
from sinai_spans.decoding.raters import Raters
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.models.settings import PanelSettings
from sinai_spans.runtime.threads import on_cores
from sinai_spans.text.splitters import SPLITTERS, Word


class PanelModel(ABC):
    threads = 1
    panel_size: int | None = None  # in place of the model's own

    @property
    @abstractmethod
    def panel_settings(self) -> PanelSettings: ...

    @property
    @abstractmethod
    def most_raters(self) -> int:
        """Of any training post. A corpus's gold cannot have come from a larger panel."""

    @abstractmethod
    def raters(self, words: Sequence[Word]) -> Raters: ...

    @property
    def decoder(self) -> Decoder:
        settings = self.panel_settings
        size = self.panel_size or min(settings.panel_size, self.most_raters)
        return Decoder(size, settings.panels, settings.temperature, settings.empty_margin)

    def tag(self, texts: Sequence[str]) -> list[Tagging]:
        """Each post is scored alone: a batch would change the last digits, and with them now and then a sample."""
        return on_cores(self._tag, texts, self.threads)

    def _tag(self, text: str) -> Tagging:
        words = SPLITTERS[self.panel_settings.splitter](text)
        return self.decode(self.decoder, text, words, self.raters(words)) if words else Tagging(text, [], [], [])

    def decode(self, decoder: Decoder, text: str, words: Sequence[Word], raters: Raters) -> Tagging:
        labels = dict(zip(self.panel_settings.labels, raters.labels.T.tolist(), strict=True))
        return replace(decoder.tag(text, words, raters), labels=labels)
