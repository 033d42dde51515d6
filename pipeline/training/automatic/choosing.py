"""The automatic model, step by step: the target's form, the rulers, the kernel, and last the columns to drop."""

from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.config.schema import Config, ModelSection, Recipe
from pipeline.errors import DataError
from pipeline.prepare.gauges import Gauges
from pipeline.prepare.targets import Classes, Values
from pipeline.training.automatic import defaults
from pipeline.training.automatic.bench import QUICK, THOROUGH, Bench, Budget, Params, Score, Yardstick, folds_of
from pipeline.training.automatic.drafting import draft, takes_rulers
from pipeline.training.automatic.lengths import SHARP, Learned, learn_lengths, normalised
from pipeline.training.automatic.useless import sets_to_drop
from pipeline.training.automatic.walking import Search
from pipeline.training.preparing import Prepared
from pipeline.training.search.grid import with_params
from pipeline.training.search.sample import Sample, draw_sample
from svm_core.monitor import Monitor
from svm_core.stored.inputs import Vector

LEAST_ROWS, LEAST_CLASS_ROWS = 60, 10  # to search on
SAMPLE_BYTES_PER_ROW = 2000  # a sample of wider rows has fewer
RARE_CLASS_ROWS = 1200  # that a sample takes of the rarer of two classes, if there are so many
OTHER_WEIGHTS = 0.015  # of the loss. A lead of other class weights tends to shrink on more rows


@dataclass(frozen=True)
class Choice:
    prepared: Prepared  # with its rulers and its target's logarithm
    params: Params
    metric: str = ""
    winner: Score | None = None  # None if nothing was searched
    plain: Score | None = None
    tried: list[Score] = field(default_factory=list)
    rows: tuple[int, int] = (0, 0)  # that a candidate was fitted on, and judged by
    key: str = ""  # of its child runs


def needs_sample(recipe: Recipe) -> bool:
    return recipe.model.kernel == "auto" or recipe.preprocess.scale == "learned" or recipe.preprocess.target == "log"


def choose(prepared: Prepared, monitor: Monitor) -> Choice:
    """Whatever the config leaves to a sample of the rows."""
    config, automatic = prepared.order.config, prepared.order.config.model.kernel == "auto"
    sample = _sample(prepared, QUICK)
    if isinstance(sample.target, Values):
        target = sample.target.with_logarithm(sample.truth, prepared.rows.statistics.labels)
        prepared, sample = prepared.with_target(target), replace(sample, target=target)
    ruled = config.preprocess.scale == "learned" or (automatic and config.preprocess.scale == "auto")
    gauges = None
    if ruled and takes_rulers(prepared.rows.examples.preprocessor):
        gauges = normalised(draft(prepared.engine, prepared.rows, sample, config.preprocess), sample)
    elif config.preprocess.scale == "learned":
        raise DataError("preprocess.scale=learned takes neither sparse rows nor hundreds of numbers: use another scale")

    bench = _bench("search", prepared, monitor, sample, QUICK)
    if bench is None:
        return Choice(replace(prepared, gauges=gauges), defaults.plain(config, prepared) if automatic else {})
    form = _form_of_the_target(prepared, bench, gauges) if automatic else {}
    base = with_params(config.recipe, form)
    learned = _learn(prepared, bench, base, gauges)
    prepared = replace(prepared, gauges=learned.final if learned else None)
    if not automatic:
        return Choice(prepared, {})
    if prepared.order.tuned:  # the rulers stay those above, so that the winner's config repeats them under `train`
        bench = _bench("thorough", prepared, monitor, _sample(prepared, THOROUGH), THOROUGH) or bench
        learned = _learn(prepared, bench, base, gauges)
    return _search(prepared, bench, learned, form)


def _sample(prepared: Prepared, budget: Budget) -> Sample:
    config, rows = prepared.order.config, budget.sample_rows
    rows = config.tune.max_rows if budget is THOROUGH else rows
    rows = min(rows, max(1000, int(budget.sample_rows * SAMPLE_BYTES_PER_ROW / prepared.rows.row_bytes)))
    least = min(RARE_CLASS_ROWS, rows // 10) if len(prepared.target.classes) == 2 else 0
    if budget is THOROUGH and config.tune.metric:  # which may depend on the classes' shares
        least = 0
    return draw_sample(prepared.engine, prepared.rows, rows, config.seed, least)


def _bench(name: str, prepared: Prepared, monitor: Monitor, sample: Sample, budget: Budget) -> Bench | None:
    """None if the rows, or those of the second class, are too few."""
    config, sizes = prepared.order.config, np.sort(np.bincount(sample.codes))
    if len(sample) < LEAST_ROWS or (isinstance(sample.target, Classes) and sizes[-2] < LEAST_CLASS_ROWS):
        return None
    try:
        most = config.tune.folds if budget is THOROUGH else 5
        folds = folds_of(sample, budget, prepared.rows.row_bytes, most, config.seed)
    except DataError:
        return None
    return Bench(name, prepared.engine, monitor, sample, folds) if folds else None


def _yardstick(prepared: Prepared, bench: Bench, base: Recipe, named: str | None = None) -> Yardstick:
    metric = named or defaults.metric(prepared.target, base)
    return Yardstick(metric, prepared.order.learner.task.directions[metric], bench.judging_rows)


def _probe(prepared: Prepared, base: Recipe) -> Recipe:
    """The model that the rulers are learnt with."""
    weights = "balanced" if len(prepared.target.classes) == 2 else None
    kind = "svr" if isinstance(prepared.target, Values) else "svm"
    model = ModelSection.model_validate({"type": kind, "kernel": "laplacian", "class_weight": weights})
    preprocess = base.preprocess.model_copy(update={"scale": "learned", "drop": []})
    return Recipe(preprocess=preprocess, model=model, seed=base.seed)


def _learn(prepared: Prepared, bench: Bench, base: Recipe, gauges: Gauges | None) -> Learned | None:
    return learn_lengths(bench, _probe(prepared, base), gauges, _yardstick(prepared, bench, base)) if gauges else None


def _form_of_the_target(prepared: Prepared, bench: Bench, gauges: Gauges | None) -> Params:
    """The logarithm of a skewed target, if it gains more in the typical error than it loses in the squared one."""
    config, target = prepared.order.config, prepared.target
    if not (isinstance(target, Values) and target.skewed and config.preprocess.target == "auto"):
        return {}
    probe = _probe(prepared, config.recipe)
    start = SHARP[0] if gauges else {"kernel": "rbf", "preprocess.scale": "auto"}
    forms = [start | {"preprocess.target": form} for form in ("plain", "log")]
    scores = bench.scores("target", probe, forms, [gauges] * len(bench.folds) if gauges else [])
    plain, logged = (each.metrics.get("rmse", np.inf) ** 2 * each.metrics.get("mae", np.inf) for each in scores)
    return {"preprocess.target": "log"} if logged < plain else {}


def _search(prepared: Prepared, bench: Bench, learned: Learned | None, form: Params) -> Choice:
    config, tuned = prepared.order.config, prepared.order.tuned
    decisions = defaults.decisions(config, prepared)
    base = with_params(config.recipe, form | decisions)
    yardstick = _yardstick(prepared, bench, base, config.tune.metric if tuned else None)
    gauges, moves = learned.by_fold if learned else [], (THOROUGH if tuned else QUICK).moves
    search = Search(bench, base, defaults.named(config), gauges, yardstick, moves)
    weights, *other_weights = defaults.class_weights(config, prepared)

    families = [search.start(kernel, scale) | weights for kernel, scale in _families(config, prepared, bool(learned))]
    if learned:
        families[0] |= learned.start
    plain, *starts = search.scores([defaults.PLAIN | {"preprocess.scale": "auto"}, *families])
    starts, leader = sorted(starts or [plain], key=yardstick.loss), None
    for kernel in dict.fromkeys(score.params["kernel"] for score in starts):
        reached = search.walk(next(score for score in starts if score.params["kernel"] == kernel), leader)
        leader = yardstick.best([leader or reached, reached])
    if np.isinf(yardstick.loss(yardstick.best(search.tried))):
        return Choice(prepared, defaults.plain(config, prepared), tried=search.tried)

    if bench.sample.class_totals.min() / bench.sample.class_totals.sum() > 1.5 * _least_share(prepared):
        other_weights = []  # they would mean something else on all the rows
    winner = search.refined(search.cheapest_of_the_best(), other_weights, OTHER_WEIGHTS)
    if isinstance(prepared.target, Values):
        winner = search.refined(winner, [{"epsilon": 0.03}, {"epsilon": 0.3}])
    if learned and not (config.data.features or config.preprocess.drop):
        smaller = [winner.params | {"preprocess.drop": names} for names in sets_to_drop(learned, bench.sample)]
        winner = [winner, *(score for score in search.scores(smaller) if not yardstick.beats(winner, score))][-1]
    rows = (len(bench.folds[0][0]), bench.judging_rows)
    params = winner.params | form | decisions
    return Choice(prepared, params, yardstick.metric, winner, plain, search.tried, rows, bench.key)


def _least_share(prepared: Prepared) -> float:
    return float(prepared.class_totals.min() / prepared.class_totals.sum())


def _families(config: Config, prepared: Prepared, ruled: bool) -> list[tuple[str, str]]:
    """The kernels to try, each with a scale. The one on rulers is first."""
    if (scale := config.preprocess.scale) != "auto":
        return [(kernel, scale) for kernel in ("laplacian", "rbf", "linear")]
    inputs, scales = prepared.rows.examples.preprocessor.inputs, ["auto", "minmax"]
    if all(isinstance(spec, Vector) for spec in inputs) and isinstance(prepared.target, Classes):
        scales.append("none")  # as for embeddings, whose parts share a unit
    linear = scales if prepared.rows.examples.preprocessor.sparse else scales[:1]
    first = ("laplacian", "learned" if ruled else "minmax")
    return [first, *(("rbf", each) for each in scales), *(("linear", each) for each in linear)]
