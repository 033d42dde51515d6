"""Learned transforms for a table with text, which then reads each text as the scores of a linear SVM."""

from dataclasses import replace

from pipeline.columns.kinds import kind_for
from pipeline.features.text_score import fit_scores
from pipeline.learners.training_set import TrainingSet
from pipeline.search.context import RARE_CLASS_ROWS, SearchContext
from pipeline.search.plan import Budget
from pipeline.search.sample import Sample, draw_sample
from svm_core.stored.inputs import Input

TEXT_ROW_BYTES = 10_000  # the width that a budget's `sample_rows` are meant for: the n-grams of 400 characters
MOST_ROWS, MOST_BYTES = 100_000, 256 << 20  # that the scores are fitted on, which bounds the driver's memory


def for_text_scores(context: SearchContext) -> SearchContext:
    """Sizes a search's samples by the texts that they hold, and its fits by the few features that a text becomes."""
    data, plan = context.data, context.plan

    def bounded(budget: Budget) -> Budget:
        return replace(budget, max_rows=context.sample_rows(budget, TEXT_ROW_BYTES))

    width = sum(kind_for(spec).learned_width(spec) for spec in data.default_preprocessor.inputs)
    return replace(
        context,
        data=replace(data, rows=replace(data.rows, row_bytes=8.0 * width)),
        plan=replace(plan, budget=bounded(plan.budget), transform_budget=bounded(plan.transform_budget)),
    )


def scored_inputs(context: SearchContext, sample: Sample) -> list[Input]:
    """Returns the sample's inputs, with scores fitted for each text. The fits take more rows if there are any."""
    data, texts = context.data, context.data.default_preprocessor.texts
    if texts and (rows := rows_for_scores(data)) > len(sample):
        least = min(RARE_CLASS_ROWS, rows // 10) if len(data.target.classes) == 2 else 0
        sample = draw_sample(data, rows, context.plan.recipe.seed, least)
    return [fit_scores(spec, sample.labelled) if spec.name in texts else spec for spec in sample.inputs]


def rows_for_scores(data: TrainingSet) -> int:
    return min(len(data), MOST_ROWS, int(MOST_BYTES / data.rows.bytes_of(data.default_preprocessor)))
