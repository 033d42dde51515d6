"""What a search chose, and why, in words."""

import math

from pipeline.columns.targets import Values
from pipeline.search.candidate import Candidate
from pipeline.search.from_champion import Outcome
from pipeline.search.plan import SearchPlan, Step, Strategy
from pipeline.search.result import SearchResult, Validation
from pipeline.search.trials import Trial

TOO_FEW = "the rows, or those of a class, are too few to search on, so this is the plain model"
ALL_FAILED = "no candidate could be fitted on the sample, so this is the plain model"
MORE_ROWS = "it needs more training rows, above all of any rare class"
_LOSSES = {None: "the hinge", "squared_hinge": "the squared hinge"}
_SCALES = {"learned": "on learned transforms", "auto": "on standardised columns", "none": "on unscaled columns"}


def choice_reason(result: SearchResult, plan: SearchPlan) -> str:
    validation, chosen = result.validation, result.chosen
    if validation is None:
        return ALL_FAILED if result.trials else TOO_FEW
    if plan.strategy is Strategy.GRID:
        return f"the best setting is {chosen.name}, with {_score(validation)}"

    trials = [trial for trial in result.trials if trial.rung == validation.winner.rung]
    scored = [trial for trial in trials if not math.isnan(trial.mean(validation.scorer.metric))]
    scored.sort(key=lambda trial: -validation.scorer.direction * trial.mean(validation.scorer.metric))
    parts = [_winner(result, validation), _field(scored, len(trials), validation)]
    parts += [_why_not_the_best(scored[0], validation), _approximation(chosen, plan)]
    if chosen.scale == "learned" and (texts := result.data.default_preprocessor.texts):
        kept = [name for name in texts if name not in (chosen.drop or ())]
        parts.append(f"it reads {', '.join(map(repr, kept))} as the scores of a linear SVM")
    if chosen.target == "log":
        parts.append("the target is skewed, and is fitted better by its logarithm")
    elif isinstance(target := result.data.target, Values) and target.skewed and Step.LOG_TARGET in plan.steps:
        parts.append("the target is skewed, but its logarithm is not clearly better")
    if dropped := [name for name in chosen.drop or () if name not in plan.hidden_columns]:
        more = f" and {len(dropped) - 10:,} more" if dropped[10:] else ""
        parts.append(f"it has no use for {', '.join(map(repr, dropped[:10]))}{more}")
    return "; ".join(filter(None, [*parts, _crosses(result, plan)]))


def with_champion(reason: str, outcome: Outcome) -> str:
    """Adds to a `choice_reason` what has become of the champion's recipe."""
    if outcome.result.validation is None or not (outcome.kept or outcome.why_in_full):
        return reason
    if not outcome.why_in_full:
        return f"the champion's recipe is kept, with no full search: {reason}"
    verdict = "it found nothing clearly better than the champion's recipe, which is kept: " if outcome.kept else ""
    return f"a full search ran, since {outcome.why_in_full}; {verdict}{reason}"


def _approximation(chosen: Candidate, plan: SearchPlan) -> str:
    if plan.recipe.model.grids and not chosen.grids:
        return "model.grids has no effect, since these rows cannot be binned"
    if chosen.grids:
        model = f"the kernel is binned by {chosen.grids:,} random grids, and the certificate is for that kernel"
    elif chosen.max_vectors:
        model = (
            f"the model has at most {chosen.max_vectors:,} vectors, and bounds on the exact optimum for a certificate"
        )
    else:
        return ""
    return model if plan.recipe.model.grids else f"an exact fit would be slow, so {model} (see model.exact)"


def _score(validation: Validation) -> str:
    how = f"over {validation.n_folds} folds" if validation.n_folds > 1 else "on a single split"
    return f"a validated {validation.scorer.metric} of {validation.score:.4g} {how}"


def _winner(result: SearchResult, validation: Validation) -> str:
    chosen, metric = result.chosen, validation.scorer.metric
    words = f"the {chosen.kernel} kernel"
    if chosen.scale:
        words += f" {_SCALES.get(chosen.scale, f'on {chosen.scale} scaling')}"
    if any(trial.candidate.loss and not trial.failure for trial in result.trials):
        words += f", with {_LOSSES[chosen.loss]},"
    words += f" has {_score(validation)}"
    if validation.baseline and not math.isnan(baseline := validation.baseline.mean(metric)):
        words += f", against the plain RBF model's {baseline:.4g}"
    return words


def _field(best_first: list[Trial], count: int, validation: Validation) -> str:
    """Gives the best score of each kernel and loss."""
    bests: dict[str, float] = {}
    for trial in best_first:
        kernel, loss = trial.candidate.family
        bests.setdefault(
            f"{kernel} with {_LOSSES[loss]}" if loss else str(kernel), trial.mean(validation.scorer.metric)
        )
    sizes = f"on {validation.fit_rows:,} rows, judged by {validation.scorer.validation_rows:,}"
    if count == 1:
        return f"it was fitted {sizes}"
    return f"of {count} candidates {sizes}, the best were {', '.join(f'{name} {at:.4g}' for name, at in bests.items())}"


def _crosses(result: SearchResult, plan: SearchPlan) -> str:
    settings, features = result.recipe(plan.recipe).preprocess, result.data.features
    if features is None or settings.scale != "learned":
        return ""
    named = [
        f"{feature.column!r} with {feature.source.cross.partner!r}"
        for feature in features.features
        if feature.source.cross and feature.columns.isdisjoint(settings.drop)
    ]
    return f"it reads {', '.join(named)} as one category{' each' if named[1:] else ''}" if named else ""


def _why_not_the_best(best: Trial, validation: Validation) -> str:
    larger, metric = validation.larger_sample, validation.scorer.metric
    if larger and larger.winner is not larger.favourite:
        other = "fails" if larger.favourite.failure else f"has {larger.favourite.mean(metric):.4g}"
        return (
            f"it gains most from more rows: on {larger.fit_rows:,} it has {larger.winner.mean(metric):.4g}, "
            f"where the best on fewer {other}"
        )
    if validation.extrapolates:
        return "it is within one standard error of the best, and can follow a target that moves with time"
    is_as_good = best.degenerate or f"{best.mean(metric):.4g}" == f"{validation.score:.4g}"
    return "" if is_as_good else "the best one's lead over it is too small to count"
