"""What a job is to do with each row."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import sinai_spans
from sinai_spans.detector import Detector, open_detector
from sinai_spans.errors import InputError, excerpt
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.tables.columns import has_text, listing
from sinai_spans.tables.reading import open_table
from sinai_spans.tables.registry import FORMATS, SUFFIXES, InputFormat, suffix_of
from sinai_spans.tables.rows import BadRow, Table
from sinai_spans.tables.selection import Selection, select_texts
from sinai_spans.text.masking import Mask

log = logging.getLogger(__name__)
Reject = Callable[[BadRow], None]


@dataclass(frozen=True)
class InputChoice:
    """What the user said about the input. Each is found from the file if it is not given."""

    columns: tuple[str, ...] = ()
    form: InputFormat | None = None
    sheet: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Job:
    """An empty `form` keeps the input's format. With a `mask`, the text is replaced and no column is added."""

    form: str
    model: ModelChoice
    policy: Policy
    input: InputChoice
    mask: Mask | None = None
    verbatim: bool = False
    kinds: tuple[str, ...] = ()  # that the model scores, each of which has a column in a spreadsheet
    has_post_score: bool = True

    def open(self, path: Path) -> AbstractContextManager[Table]:
        choice = self.input
        is_header = has_text(*choice.columns)
        return open_table(
            path, is_header, choice.form, sheet=choice.sheet, encoding=choice.encoding, verbatim=self.verbatim
        )

    def select(self, table: Table) -> Selection:
        """Choose the table's posts, and say which they are."""
        selection = select_texts(table, self.input.columns)
        if FORMATS[table.form].write_table:  # the others have no columns to choose among
            sheet = "" if table.sheet is None else f" of the sheet {excerpt(table.sheet)}"
            noun = "columns" if selection.names[1:] else "column"
            log.info("%s: reading the %s %s%s.", table.source, noun, listing(selection.names), sheet)
        return selection

    def for_table(self, table: Table, *, to_file: bool) -> "Job":
        """This job, with its output's format settled."""
        if self.verbatim:
            if table.original is None:
                raise InputError(
                    f"--verbatim is for a file of CSV, TSV, JSON, JSONL or lines. {table.source} is not one."
                )
            if self.form not in ("", "text", table.form, SUFFIXES.get(suffix_of(table.source))):
                raise InputError(f"--verbatim keeps the input's format, {table.form}, so it cannot write {self.form}.")
            return replace(self, form=table.form)
        if self.form:
            return self
        own = FORMATS[table.form]
        if own.write_table and (to_file or not own.magic):
            return replace(self, form=own.name)
        return replace(self, form="text" if own.name == "lines" else "csv")

    def load(self, threads: int | None = None) -> Detector:
        """Open the model under the job's policy. Raises `InputError` if the mask names a label that it lacks."""
        detector = open_detector(replace(self.model, threads=threads or self.model.threads), self.policy)
        if self.mask:
            self.mask.check_labels(detector.labels)
        return detector

    def for_detector(self, detector: Detector) -> "Job":
        """This job, with the kinds that the detector scores. A header needs them before the first row has come."""
        if detector.threshold is None:
            return replace(self, has_post_score=False)
        if self.mask:
            return self
        return replace(self, kinds=tuple(detector.detect("Hello.").label_scores))

    def identity(self) -> list[object]:
        """All that a text's detection depends on."""
        return [sinai_spans.__version__, *self.model.identity(), *self.policy.identity()]
