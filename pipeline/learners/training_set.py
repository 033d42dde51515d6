"""All of a job's training rows, where they lie: what a search samples and the final fit reads."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pipeline.cluster.engine import Engine
from pipeline.columns.targets import Target
from pipeline.config.schema import Cascade, Preprocess, Recipe
from pipeline.features.preprocessor import fit_preprocessor
from pipeline.features.transforms import FeatureSet
from pipeline.learners import learner_of
from pipeline.learners.learner import ResourceLimits
from pipeline.prepare.examples import TrainingRows
from svm_core.partitions.interface import Partitions
from svm_core.stored.matrices import Array
from svm_core.stored.preprocessor import Preprocessor

WARM_UP_ROWS = 50_000  # from here on, reading the rows takes long enough to hide the loading of the solver
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    engine: Engine
    rows: TrainingRows
    cascade: Cascade
    features: FeatureSet | None = None  # for `preprocess.scale=learned`, once they are learnt

    def __len__(self) -> int:
        return self.rows.statistics.rows

    @property
    def target(self) -> Target:
        return self.rows.examples.target

    @property
    def class_totals(self) -> Array:
        return self.rows.class_totals

    @property
    def default_preprocessor(self) -> Preprocessor:
        """The one that the first pass has fitted, before any search."""
        return self.rows.examples.preprocessor

    def preprocessor(self, settings: Preprocess) -> Preprocessor:
        default, found = self.default_preprocessor, self.rows.statistics
        assert found.sample is not None
        if settings.scale == "learned" and self.features:
            fitted = self.features.preprocessor(settings)
        else:
            sample, clips = found.sample.columns, self.target.clips
            fitted = fit_preprocessor(default.inputs, found.columns, found.rows, settings, sample, clips)
        return replace(fitted, dropped=(*fitted.dropped, *default.dropped))

    def without(self, names: list[str], settings: Preprocess) -> "TrainingSet":
        """Drops these columns, so that no search sees them. The split of the rows stays the same."""
        if not names:
            return self
        preprocessor = self.preprocessor(settings.model_copy(update={"drop": names}))
        examples = replace(self.rows.examples, preprocessor=preprocessor)
        return replace(self, rows=replace(self.rows, examples=examples, row_bytes=self.rows.bytes_of(preprocessor)))

    def with_target(self, target: Target) -> "TrainingSet":
        return replace(self, rows=replace(self.rows, examples=replace(self.rows.examples, target=target)))

    @contextmanager
    def partitions(self, recipe: Recipe, preprocessor: Preprocessor) -> Iterator[tuple[Partitions, ResourceLimits]]:
        learner = learner_of(recipe.model)
        device = learner.device(recipe.model, preprocessor.sparse, self.engine.device)
        layout = self.rows.layout(self.engine, recipe, self.cascade, preprocessor, device)
        warm_up = learner.warm_up(recipe.model)
        if warm_up and len(self) > WARM_UP_ROWS:
            self.engine.everywhere(warm_up)
        with self.engine.partitions(layout) as partitions:
            place = "on disk" if layout.dealing.on_disk else "in memory"
            log.info("fitting on %d partition(s), kept %s", layout.count, place)
            yield partitions, ResourceLimits(layout.max_rows, device=device)
