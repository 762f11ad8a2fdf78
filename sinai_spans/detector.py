"""The Python interface to a model. `docs/development.md` follows a post from here to its spans."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Self, TypeVar, cast

from sinai_spans.errors import InputError, require_training_extra
from sinai_spans.families.loading import load_model
from sinai_spans.models.base import Model, tag_in_batches
from sinai_spans.models.choice import EarlyExit, ModelChoice
from sinai_spans.policy import Mode, Policy, PolicySource, as_policy
from sinai_spans.spans import Detection, Post, TokenizedText
from sinai_spans.text.masking import Mask, Style
from sinai_spans.text.words import spaced_words

if TYPE_CHECKING:
    from flair.models import SequenceTagger

Frame = TypeVar("Frame")


class Detector:
    """Marks spans in texts: toxic ones, or those of the labels that its model learnt. Get one from `load`.

    A method's `mode` and `threshold` replace those of the detector's `Policy` for that call.

    Threads may share a detector. One that is sent to another process opens its model there, once.
    """

    def __init__(self, choice: ModelChoice, model: Model, policy: Policy) -> None:
        self._choice = choice
        self._model = model
        self._policy = policy

    def __reduce__(self) -> tuple[object, ...]:
        return _reopen, (self._choice, self._policy)

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that a span can have."""
        return self._model.labels

    @property
    def threshold(self) -> float | None:
        """The model's own threshold for a post's score, or None if it has no post-level score."""
        return self._model.threshold

    @property
    def policy(self) -> Policy:
        """The policy that turns this detector's scores into flags."""
        return self._policy

    def with_policy(self, policy: Policy) -> Self:
        """A detector that shares this one's model and follows another policy."""
        return type(self)(self._choice, self._model, policy)

    def detect(
        self, text: str | Sequence[str], *, mode: Mode | None = None, threshold: float | None = None
    ) -> Detection:
        """Find the score and the spans of one text.

        Args:
            text: A string, or a list of tokens, which the model does not split further. The detection's text, in
                which its offsets count, is then the tokens joined by single spaces.
            mode: `moderation` or `benchmark`, in place of the policy's.
            threshold: The score that flags the text, in place of the policy's.

        Raises:
            InputError: A token is empty, or the mode or the threshold is not valid.

        Example:
            >>> [span.text for span in sinai_spans.load().detect("You idiot.").spans]
            ['idiot']
        """
        return next(self.detect_many([text], mode=mode, threshold=threshold))

    def detect_many(
        self, texts: Iterable[str | Sequence[str]], *, mode: Mode | None = None, threshold: float | None = None
    ) -> Iterator[Detection]:
        """Detect as `detect` does, but faster for many texts. `texts` is read one batch at a time.

        Returns:
            The detections, in the order of `texts`.

        Raises:
            TypeError: `texts` is one string, or holds something that is neither a string nor a list of tokens.
        """
        if isinstance(texts, str):
            raise TypeError("detect_many takes several texts. For one, use detect.")
        taggings = tag_in_batches(self._model, as_posts(texts), self._policy.overridden(mode, threshold))
        return (tagging.detection() for tagging in taggings)

    def detect_frame(
        self, frame: Frame, column: str | None = None, *, mode: Mode | None = None, threshold: float | None = None
    ) -> Frame:
        """Detect in each row of a table.

        Args:
            frame: A pandas or Polars frame, an Arrow table, a dict of arrays or a batch of a Hugging Face dataset.
            column: The column of texts. By default it is found by its name.

        Returns:
            A copy of the frame, with the detections' columns after its own.

        Example:
            >>> dataset = dataset.map(detector.detect_frame, batched=True)
        """
        from sinai_spans.tables.frames import add_columns

        detect = partial(self.detect_many, mode=mode, threshold=threshold)
        return cast(Frame, add_columns(frame, column, detect, overruled=self._policy.overrules_model))

    def mask(
        self,
        text: str,
        *,
        style: Style = "character",
        replacement: str | None = None,
        labels: Collection[str] | None = None,
        mode: Mode | None = None,
        threshold: float | None = None,
    ) -> str:
        """Give the text with its spans hidden.

        Args:
            style: Hide each `character`, all but each word's `first-letter`, or the whole span under a `placeholder`.
            replacement: The character or the placeholder to use.
            labels: Hide only the spans that have one of these labels. By default all are hidden.

        Raises:
            InputError: The style is unknown, or the model has no such label.

        Example:
            >>> sinai_spans.load().mask("You idiot.")
            'You *****.'
        """
        mask = Mask(style, replacement, labels)
        mask.check_labels(self.labels)
        return mask.apply(self.detect(text, mode=mode, threshold=threshold))

    def to_flair(self) -> "SequenceTagger":
        """Copy a BiLSTM-CRF or a word classifier to a Flair tagger, in evaluation mode.

        Its saved file loads where sinai-spans is not installed. A warning names the few embeddings that prevent that.

        Returns:
            A tagger whose `label_type` is `toxic` for toxic spans and kinds of abuse, `pos` for parts of speech, and
            `ner` for any other labels.

        Raises:
            InputError: The model is of another family, or is exported.
        """
        require_training_extra("to_flair", "torch", "flair")
        from sinai_spans.families.foreign.conversion import as_flair_tagger

        return as_flair_tagger(getattr(self._model, "scorer", None))


class BatchDetector:
    """A callable class for Ray Data's `map_batches`. Each actor opens one model, and runs it on one thread."""

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        column: str | None = None,
        mode: Mode | None = None,
        threshold: float | None = None,
        policy: PolicySource = None,
        early_exit: EarlyExit = "safe",
    ) -> None:
        detector = load(model, policy=policy, threads=1, early_exit=early_exit)
        self._detect = partial(detector.detect_frame, column=column, mode=mode, threshold=threshold)

    def __call__(self, batch: Frame) -> Frame:
        return self._detect(batch)


def load(
    model: "str | os.PathLike[str] | SequenceTagger | None" = None,
    *,
    policy: PolicySource = None,
    early_exit: EarlyExit = "safe",
    panel_size: int | None = None,
    threads: int | None = None,
    device: str | None = None,
    trust_pickle: bool = False,
) -> Detector:
    """Open a model.

    Args:
        model: A model folder, `hf:NAME_OR_DIR` for a Hugging Face token classifier or one of our folders on the Hub,
            or a Flair tagger, in memory or as its file. By default it is the bundled model. A missing folder is never
            downloaded.
        policy: A `Policy`, or the path of a TOML file that holds one.
        early_exit: `off` runs a moderator's whole network on every sentence, which is slower and a little more
            accurate. `fast` lets more sentences leave early than `safe` does.
        panel_size: A rater model marks what this many raters would agree on. With 1, it marks what one would.
        threads: The threads among which an exported model shares a batch. By default there is one for each core.
        device: `cpu`, `cuda` or `cuda:N`. By default it is the model's own setting, and the CPU for an exported one.
        trust_pickle: Allow the file of a Flair tagger, or a folder that holds pickled Flair embeddings. A pickle runs
            code as it is opened.

    Raises:
        InputError: The model is missing or damaged, it needs a package that is not installed, or an argument is wrong.

    Example:
        >>> detector = sinai_spans.load(policy="policy.toml")
    """
    choice = ModelChoice.of(
        model, early_exit=early_exit, panel_size=panel_size, threads=threads, device=device, trust_pickle=trust_pickle
    )
    return open_detector(choice, as_policy(policy))


def open_detector(choice: ModelChoice, policy: Policy) -> Detector:
    """What `load` does, for the package's own code, which has a `ModelChoice` already."""
    detector = Detector(choice, load_model(choice), policy)
    if policy.overrules_model:
        detector.detect("")  # which prepares the lists, and finds a misspelt label before any work begins
    return detector


def model_of(model: object, *, trust_pickle: bool = False) -> tuple[ModelChoice, Model | None]:
    """The choice of whatever `load` takes; or how a detector's model was chosen, with that model."""
    if isinstance(model, Detector):
        return model._choice, model._model
    return ModelChoice.of(model, trust_pickle=trust_pickle), None


def _reopen(choice: ModelChoice, policy: Policy) -> Detector:
    """A pool of processes sends the detector again with every call, so each process keeps what it has opened."""
    return _opened(choice, choice.fingerprint()).with_policy(policy)


@lru_cache(4)
def _opened(choice: ModelChoice, fingerprint: str) -> Detector:
    return open_detector(choice, Policy())


def as_posts(texts: Iterable[str | Sequence[str]]) -> Iterator[Post]:
    """A post for each text or list of tokens."""
    for index, text in enumerate(texts):
        if isinstance(text, TokenizedText):
            yield Post(str(text), tokens=text.tokens, neighbours=text.neighbours)
        elif isinstance(text, str):
            yield Post(text)
        elif isinstance(text, list | tuple):
            yield _post_of_tokens(text, index)
        else:
            raise TypeError(f"The text at index {index} is a {type(text).__name__}, not a str or a list of tokens.")


def _post_of_tokens(tokens: Sequence[str], index: int) -> Post:
    for token in tokens:
        if not isinstance(token, str):
            raise TypeError(f"A token of the text at index {index} is a {type(token).__name__}, not a str.")
        if not token:
            raise InputError(f"A token of the text at index {index} is empty. Leave it out.")
    return Post(" ".join(tokens), tokens=tuple((word.start, word.end) for word in spaced_words(tokens)))
