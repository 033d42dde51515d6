"""The way in to the automatic model."""

from pipeline.config.schema import Recipe
from pipeline.training.automatic.tables import choose_for_a_table
from pipeline.training.automatic.texts import better_of, choose_with_text
from pipeline.training.automatic.trying import Choice
from pipeline.training.preparing import Prepared
from svm_core.monitor import Monitor


def needs_sample(recipe: Recipe) -> bool:
    return recipe.model.kernel == "auto" or recipe.preprocess.scale == "learned" or recipe.preprocess.target == "log"


def choose(prepared: Prepared, monitor: Monitor) -> Choice:
    """Whatever the config leaves to a sample of the rows. Text gets a search of its own, and must earn its place."""
    config = prepared.order.config
    texts = prepared.rows.examples.preprocessor.texts
    if unwanted := [name for name in texts if name in config.preprocess.drop]:
        prepared, texts = prepared.without(unwanted), [name for name in texts if name not in unwanted]
    if not texts or config.model.kernel != "auto" or config.preprocess.scale == "learned":
        return choose_for_a_table(prepared, monitor)

    choice, may_be_useless = choose_with_text(prepared, monitor, texts)
    if not may_be_useless:
        return choice
    other = choose_for_a_table(prepared.without(texts), monitor)
    return better_of(choice, other, texts)
