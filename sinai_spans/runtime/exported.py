"""The transformer families as `export` leaves them, with no torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sinai_spans.decoding.raters import Raters
from sinai_spans.decoding.span_crf import Floats
from sinai_spans.decoding.tagging import Tagging, tag_by_threshold
from sinai_spans.models.base import Model
from sinai_spans.models.config import Export
from sinai_spans.models.rater_model import PanelModel
from sinai_spans.models.settings import ModeratorSettings, RaterSettings, Settings, WordClassifierSettings
from sinai_spans.moderation.moderator import Gated
from sinai_spans.runtime.threads import on_cores
from sinai_spans.text.splitters import SPLITTERS, Word
from sinai_spans.text.subwords import Window

if TYPE_CHECKING:
    from sinai_spans.runtime.onnx_scorer import Network


class ExportedClassifier:
    threads = 1

    def __init__(self, network: "Network", settings: WordClassifierSettings) -> None:
        self.network, self.settings = network, settings

    def tag(self, texts: Sequence[str]) -> list[Tagging]:
        return on_cores(self._tag, texts, self.threads)

    def _tag(self, text: str) -> Tagging:
        words = SPLITTERS[self.settings.splitter](text)
        logits = self.network.word_scores([word.text for word in words])[:, 0] if words else np.zeros(0)
        return tag_by_threshold(text, words, np.exp(-np.logaddexp(0, -logits)).tolist(), self.settings.threshold)


class ExportedRaters(PanelModel):
    def __init__(self, network: "Network", settings: RaterSettings, export: Export) -> None:
        self.network, self.settings, self.export = network, settings, export

    @property
    def panel_settings(self) -> RaterSettings:
        return self.settings

    @property
    def most_raters(self) -> int:
        return self.export.most_raters

    def raters(self, words: Sequence[Word]) -> Raters:
        scores, settings = self.network.word_scores([word.text for word in words]), self.settings
        return Raters.from_scores(scores, settings.styles, settings.moods, clean_posts=self.export.clean_posts)


class ExportedModerator(Gated):
    def __init__(self, network: "Network", settings: ModeratorSettings, export: Export, folder: Path) -> None:
        self.network, self.gate_settings, self.export, self.subwords = network, settings, export, network.subwords
        self.read_gate(folder)

    @property
    def most_raters(self) -> int:
        return self.export.most_raters

    def stages(self, window: Window) -> Iterator[tuple[Floats, Floats]]:
        values = np.array(window.ids, np.int64)
        for stage in self.network.stages:
            post, values = stage.run(["post", "output"], {"input": values})
            yield post, values


def open_exported(folder: Path, settings: Settings, export: Export) -> Model:
    from sinai_spans.runtime.onnx_scorer import Network

    if export.layout and isinstance(settings, ModeratorSettings):
        return ExportedModerator(Network(folder, export.layout, len(settings.exits) + 1), settings, export, folder)
    if export.layout and isinstance(settings, RaterSettings):
        return ExportedRaters(Network(folder, export.layout), settings, export)
    if export.layout and isinstance(settings, WordClassifierSettings):
        return ExportedClassifier(Network(folder, export.layout), settings)
    raise ValueError("its config.json does not describe an exported network")
