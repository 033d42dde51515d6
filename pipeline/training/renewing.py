"""After a run of refusals, a second job fits the champion's own recipe on the newest rows, and faces the same gate."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pipeline.config.loading import validate
from pipeline.config.schema import Config
from pipeline.errors import ConfigError, DataError, NotConvergedError
from pipeline.release.champion import Champion, find_champion
from pipeline.release.gate import Verdict
from pipeline.track.registry import CHALLENGER, Registry
from pipeline.training.registering import Decision, save_result
from pipeline.training.services import Services
from svm_core.stored.columns import plain_name
from svm_core.stored.model import Model

# The refusals that another recipe could avoid.
_OF_THE_RECIPE = (
    Verdict.MISSES_A_GOAL,
    Verdict.FAILS_A_FLOOR,
    Verdict.HAS_NO_SKILL,
    Verdict.IS_WORSE,
    Verdict.DECIDES_WORSE,
)
log = logging.getLogger(__name__)


def renewal_due(
    verdict: Verdict, config: Config, model: Model, newest: int | None, champion: Champion | None, registry: Registry
) -> dict[str, Any] | None:
    """Returns the keys that give the second job this one's test, if it is due. `newest` is the rows' last time."""
    if not (verdict in _OF_THE_RECIPE and config.refits and champion and champion.has_rows_of(model)):
        return None
    is_stale = newest is not None and champion.newest is not None and champion.newest < newest
    if is_stale and not champion.has_recipe_of(model) and (registry.alias(CHALLENGER) or 0) > champion.version:
        return {"data.time": config.data.time, "data.test_last": config.data.test_last}
    return None


def renewed(decision: Decision, config: Config, services: Services, run_job: Callable[[Config], Decision]) -> Decision:
    """Runs the second job if it is due. The first one's result stands, and names the new champion if there is one."""
    champion = find_champion(services.registry) if decision.renewal else None
    if not (decision.renewal and champion and champion.recipe) or champion.version != decision.champion:
        return decision
    try:
        own = validate(champion.recipe)
        if not _obeys(own, config):
            return decision
        log.warning("after a run of refusals, the recipe of version %d is fitted on the newest rows", champion.version)
        config = config.model_copy(update={**dict(own.recipe), "refit": True})
        second = run_job(config.changed(decision.renewal | {"data.text": own.data.text})).result
    except (ConfigError, DataError, NotConvergedError) as error:
        log.warning("version %d is not renewed: %s", champion.version, error)
        return decision
    if not second.promoted:
        return decision
    result = replace(decision.result, renewed_version=second.model_version)
    save_result(services.experiment.run(result.run_id), replace(result, status="trained"))
    return replace(decision, result=result)


def _obeys(champion: Config, config: Config) -> bool:
    """A column that the config drops, and a threshold that it sets, are the user's will, whatever they cost."""
    same_cut = config.threshold.rule in (None, champion.threshold.rule)
    return same_cut and set(map(plain_name, config.preprocess.drop)) <= set(map(plain_name, champion.preprocess.drop))
