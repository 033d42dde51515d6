"""Inferring what a column of strings holds, from a sample of its values."""

from collections.abc import Mapping

from pipeline.config.schema import Config
from pipeline.prepare.encoders import ENCODERS
from pipeline.prepare.roles import Roles
from pipeline.prepare.statistics import Counts
from pipeline.prepare.texts import is_prose, mean_characters
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Category, Input
from svm_core.stored.text import Text


def infer_kinds(roles: Roles, sample: Mapping[str, Column], config: Config) -> tuple[Roles, dict[str, Column]]:
    """Settles the kind of each input, and returns the roles with the sample as those kinds read it.

    For the automatic model, prose with too many values for a category is text.
    """
    finds_text = config.model.kernel == "auto" and config.preprocess.scale != "learned"

    def is_text(spec: Input) -> bool:
        if not (finds_text and isinstance(spec, Category)):
            return isinstance(spec, Text)
        counts, settings = Counts.of(sample[spec.name]), config.preprocess
        many = len(counts.values) > settings.max_categories or ENCODERS[spec.kind].unusable(counts, settings)
        return bool(many) and is_prose(sorted(counts.values))

    texts = {spec.name: mean_characters(sample[spec.name]) for spec in roles.inputs if is_text(spec)}
    return roles.with_texts(texts), dict(sample)
