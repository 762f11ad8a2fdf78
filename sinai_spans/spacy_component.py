"""The spaCy component `sinai_spans`. spaCy finds it through the package's entry point."""

import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

from spacy.language import Language
from spacy.tokens import Doc, SpanGroup
from spacy.util import filter_spans, minibatch

from sinai_spans.detector import Detector, load, model_of
from sinai_spans.models.choice import PREFIX
from sinai_spans.models.config import CHECKPOINT_FOLDER, SCALARS_FOLDER
from sinai_spans.spans import Detection

MODEL_FOLDER = "model"
POLICY_FILE = "policy.toml"


class SpanComponent:
    """Marks a detector's spans in spaCy documents."""

    def __init__(self, model: str | None, policy: str | None, threshold: float | None, spans_key: str) -> None:
        self.model = model
        self.policy = policy
        self.threshold = threshold
        self.spans_key = spans_key

    @cached_property
    def detector(self) -> Detector:
        """It is opened on first use, since spaCy makes the component before it says where a saved one's files are."""
        return load(self.model, policy=self.policy)

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Copy the model and the policy into the saved pipeline. `nlp.to_disk` calls this."""
        choice, _ = model_of(self.detector)
        folder = Path(path).resolve()
        if choice.path == folder / MODEL_FOLDER:
            return
        shutil.rmtree(folder, ignore_errors=True)
        for file in filter(Path.is_file, sorted(choice.path.rglob("*"))):
            name = file.relative_to(choice.path)
            if {CHECKPOINT_FOLDER, SCALARS_FOLDER}.isdisjoint(name.parts):
                (folder / MODEL_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, folder / MODEL_FOLDER / name)
        if self.policy:
            shutil.copyfile(Path(self.policy).expanduser(), folder / POLICY_FILE)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Use the saved pipeline's own model and policy, if it holds them. `spacy.load` calls this."""
        folder = Path(path).resolve()
        if (folder / MODEL_FOLDER).is_dir():
            self.model = f"{PREFIX}{folder / MODEL_FOLDER}"  # which names our folders and token classifiers alike
            self.policy = str(folder / POLICY_FILE) if (folder / POLICY_FILE).is_file() else None
        self.detector = load(self.model, policy=self.policy)
        return self

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            detections = self.detector.detect_many([doc.text for doc in batch], threshold=self.threshold)
            for doc, detection in zip(batch, detections, strict=True):
                self._annotate(doc, detection)
                yield doc

    def _annotate(self, doc: Doc, detection: Detection) -> None:
        group = SpanGroup(doc, name=self.spans_key, attrs={"scores": []})
        for found in (*detection.spans, *detection.inner_spans):
            # A spaCy span holds whole tokens, and spaCy's tokens need not be the model's words.
            span = doc.char_span(found.start, found.end, found.label, alignment_mode="expand")
            if span:
                group.append(span)
                group.attrs["scores"].append(found.score)
        doc.spans[self.spans_key] = group

        entities = filter_spans(group)
        taken = {token.i for entity in entities for token in entity}
        earlier = [entity for entity in doc.ents if taken.isdisjoint(range(entity.start, entity.end))]
        doc.set_ents([*earlier, *entities])


@Language.factory(
    "sinai_spans",
    default_config={"model": None, "policy": None, "threshold": None, "spans_key": "sc"},
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
)
def make_component(
    nlp: Language, name: str, model: str | None, policy: str | None, threshold: float | None, spans_key: str
) -> SpanComponent:
    """What `nlp.add_pipe("sinai_spans", config={"model": "runs/ner"})` calls.

    Args:
        nlp: The pipeline, which spaCy passes.
        name: The component's name in it, which spaCy passes.
        model: A model folder or `hf:NAME`, or None for the bundled model.
        policy: The path of a policy's TOML file.
        threshold: As in `Detector.detect`.
        spans_key: The key of `doc.spans` that gets every span, including those that overlap.
    """
    return SpanComponent(model, policy, threshold, spans_key)
