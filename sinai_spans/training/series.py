"""Several runs and their summary: one for each seed, for each combination of a sweep, or for each fold.

They nest in that order. Each is an ordinary run in a folder of its own, so each resumes, and all share one cache.
"""

import logging
import random
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any
from urllib.parse import quote

from sinai_spans.corpus.corpus import Corpus, open_corpus
from sinai_spans.decoding.tagging import Tagging
from sinai_spans.errors import InputError
from sinai_spans.evaluation.runs import model_run, write_spans
from sinai_spans.families.loading import read_config
from sinai_spans.families.word_classifier.settings import WordClassifierSettings
from sinai_spans.io.files import replacing, write_json
from sinai_spans.models.choice import ModelChoice
from sinai_spans.models.config import CONFIG_FILE, SEEDS_FILE, model_files
from sinai_spans.models.settings import dev_figure
from sinai_spans.moderator.settings import ModeratorSettings
from sinai_spans.spans import Post
from sinai_spans.training import run
from sinai_spans.training.data import PostSource, for_corpus, hold_out
from sinai_spans.training.fit import LEAST_F1, score
from sinai_spans.training.recipe import Recipe
from sinai_spans.training.resume import SERIES_FILES

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
GRID_RATES = (1e-4, 3e-5, 4e-5, 5e-5)
Figures = Mapping[int, float]  # by seed or by fold


@dataclass(frozen=True)
class Series:
    """The runs that one command asks for. With no seeds, sweep, grid or folds, that is one run.

    Attributes:
        sources: The posts to train on.
        options: The keyword arguments of `run.train`.
        seeds: A model is trained with each.
        sweep: The values to try for each of some settings.
        grid: Whether to sweep the YoungSheldon paper's rates.
        folds: The number of folds to cross-validate on.
        report: It is given a line about each finished run and each summary.
    """

    sources: Sequence[PostSource]
    options: Mapping[str, Any]
    seeds: Sequence[int] = ()
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    grid: bool = False
    folds: int | None = None
    report: Callable[[str], None] = log.info

    def train(self, recipe: Recipe, output: Path) -> float | None:
        """Train into `output`, and give the dev figure or the mean of several. A run with no dev set has none."""
        candidates = self._candidates(recipe)
        if self.seeds:
            return self._over_seeds(recipe, output)
        if candidates:
            return self._keep_best(candidates, output)
        if self.folds is not None:
            mean = self._cross_validate(recipe, output)
            replace(self, folds=None).train(recipe, output)
            return mean
        config = run.train(recipe, self.sources, output, **self.options)
        figure = config.outcome.dev_f1
        self.report(f"Saved {output}" + ("" if figure is None else f": {dev_figure(config.settings, figure)}"))
        return figure

    def _with(self, **options: Any) -> "Series":
        return replace(self, options={**self.options, **options})

    def _candidates(self, recipe: Recipe) -> dict[str, Recipe]:
        """The recipes of the sweep, by their folders. All are made first, so that a wrong value wastes no training."""
        if self.options.get("replay") and (self.grid or self.sweep or self.folds):
            raise InputError("--replay repeats one run. It goes with none of --grid, --sweep and --folds.")
        if self.grid and self.sweep:
            raise InputError("--grid is a sweep of its own. Give its rates to --sweep learning_rate instead.")
        if self.grid and not isinstance(recipe.settings, WordClassifierSettings):
            raise InputError(f"--grid tries rates for fine-tuning a transformer, which {recipe.name} does not do.")
        if self.grid:
            return {f"grid/{rate:.0e}": recipe.changed({"learning_rate": rate}) for rate in GRID_RATES}
        if not all(isinstance(values, list | tuple) and values for values in self.sweep.values()):
            raise InputError("A sweep gives each of its settings a list of values, as in --sweep epochs=2,4.")
        candidates = {}
        for values in product(*self.sweep.values()) if self.sweep else ():
            changes = dict(zip(self.sweep, values, strict=True))
            name = ",".join(f"{key}={value}" for key, value in changes.items())
            candidates[f"sweep/{quote(name, safe='=,')}"] = recipe.changed(changes)
        return candidates

    def _over_seeds(self, recipe: Recipe, output: Path) -> float | None:
        figures = {}
        for seed in self.seeds:
            replay = self.options.get("replay") and self.options["replay"] / f"seed-{seed}"
            one_seed = replace(self._with(replay=replay), seeds=())
            figure = one_seed.train(recipe.with_seed(seed), output / f"seed-{seed}")
            if figure is not None:
                figures[seed] = figure
        return self._summarise(figures, output / SEEDS_FILE) if len(figures) > 1 else None

    def _summarise(self, figures: Figures, path: Path) -> float:
        mean = fmean(figures.values())
        deviation = stdev(figures.values())
        record = {"format_version": FORMAT_VERSION, "dev_f1": figures, "mean": mean, "standard_deviation": deviation}
        write_json(path, record)
        self.report(f"Over {len(figures)} {path.stem}: mean {mean:.4f}, standard deviation {deviation:.4f}")
        return mean

    def _keep_best(self, candidates: Mapping[str, Recipe], output: Path) -> float:
        """The best model is copied to `output`. With folds, the best settings are trained there on all the posts."""
        self._require_free(output)
        single = replace(self, sweep={}, grid=False)
        if self.folds is None and self.options.get("dev_file") is None:
            sources, dev = hold_out(self.sources)
            single = replace(single._with(dev_file=dev), sources=sources)
        figure_of = single.train if self.folds is None else single._cross_validate
        figures = {name: figure_of(recipe, output / name) or 0.0 for name, recipe in candidates.items()}
        best = max(figures, key=figures.__getitem__)
        write_json(output / "sweep.json", {"format_version": FORMAT_VERSION, "dev_f1": figures, "best": best})
        self.report(f"The best of {len(figures)} is {best}, with {figures[best]:.4f}")
        if self.folds is None:
            _copy_model(output / best, output)
        else:
            replace(single, folds=None).train(candidates[best], output)
        return figures[best]

    def _require_free(self, output: Path) -> None:
        """The last step writes a model to `output` itself, and must not be refused after hours of training."""
        holds_a_series = any(any(output.glob(pattern)) for pattern in SERIES_FILES)
        if output.is_file() or (any(output.glob("*")) and not (holds_a_series and self.options.get("resume"))):
            raise InputError(f"{output} is not empty. Add --resume if it holds these runs, or choose another --output.")

    def _cross_validate(self, recipe: Recipe, output: Path) -> float:
        posts = [post for source in self.sources for post in open_corpus(source)]
        taggings, figures = self.out_of_fold(recipe, posts, output)
        write_spans(output / "predictions.jsonl", taggings)
        return self._summarise(figures, output / "folds.json")

    def out_of_fold(self, recipe: Recipe, posts: Sequence[Post], output: Path) -> tuple[list[Tagging], Figures]:
        """Tag each fold's posts with a model that neither learnt from them nor chose its epoch on them.

        Returns:
            The answers for all the `posts`, in their order, and each fold's figure.
        """
        if isinstance(recipe.settings, ModeratorSettings):
            raise InputError("A moderator holds out its own posts, and cannot be cross-validated.")
        fold_of = assign_folds(posts, self.folds)
        self._require_free(output)
        recipe = for_corpus(recipe, posts)  # so that every fold has the same family and labels
        is_trusted = self.options.get("trust_pickle") or not self.options.get("resume")
        taggings = {}
        figures = {}
        for fold in sorted(set(fold_of)):
            log.info("Fold %d of %d", fold, self.folds)
            held_out = [post for post, its_fold in zip(posts, fold_of, strict=True) if its_fold == fold]
            others = [post for post, its_fold in zip(posts, fold_of, strict=True) if its_fold != fold]
            folder = output / f"fold-{fold}"
            config = run.train(recipe, [Corpus(others, [])], folder, **self.options)
            found = model_run(ModelChoice.of(folder, cache=self.options["cache"], trust_pickle=is_trusted), held_out)
            taggings[fold] = iter(found.taggings)
            figures[fold] = score(config.settings.dev_metric, held_out, found.annotations)
            log.info("Fold %d scores %.4f on its %d held-out posts.", fold, figures[fold], len(held_out))
            if figures[fold] < LEAST_F1:
                log.warning("The model of fold %d learnt nothing that holds for other posts.", fold)
        return [next(taggings[fold]) for fold in fold_of], figures


def assign_folds(posts: Sequence[Post], folds: object) -> list[int]:
    """Each post's fold, from 1. A document stays whole, and so do the copies of a post. No seed changes the folds."""
    documents: dict[tuple[str, str], list[int]] = {}
    for index, post in enumerate(posts):
        documents.setdefault((post.document, "" if post.document else post.text), []).append(index)
    if not isinstance(folds, int) or not 2 <= folds <= len(documents):
        raise InputError(
            f"--folds is at least 2, and at most the number of documents or different posts, which is {len(documents)}."
        )
    shuffled = random.Random(1).sample(list(documents.values()), len(documents))
    sizes = dict.fromkeys(range(1, folds + 1), 0)
    fold_of = [0] * len(posts)
    for members in sorted(shuffled, key=len, reverse=True):
        smallest = min(sizes, key=sizes.__getitem__)
        sizes[smallest] += len(members)
        for index in members:
            fold_of[index] = smallest
    return fold_of


def _copy_model(source: Path, target: Path) -> None:
    """It replaces the best model of a narrower sweep. `config.json` is copied last, since it marks a whole model."""
    if (target / CONFIG_FILE).exists() and read_config(target) == read_config(source):
        return
    for name in (CONFIG_FILE, *model_files(target)):
        (target / name).unlink(missing_ok=True)
    for path in sorted(filter(Path.is_file, source.rglob("*")), key=lambda path: path == source / CONFIG_FILE):
        with replacing(target / path.relative_to(source)) as scratch:
            shutil.copyfile(path, scratch)
