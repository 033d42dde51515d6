"""Shares a model's problems among the workers. Small ones run side by side; a large one has them all to itself."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svm_core.methods.cascade.cascade import solve_by_cascade
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.in_memory import Method, solve_in_memory
from svm_core.methods.newton.newton import solve_by_newton, suits_newton
from svm_core.methods.problem_set import ProblemSet
from svm_core.methods.settings import SLICE_SECONDS, SolverSettings
from svm_core.methods.solutions import Solutions
from svm_core.methods.sparse.across import solve_across
from svm_core.methods.sparse.whole import suits_sparse, worth_another_method
from svm_core.monitor import Event, Monitor, Scoped
from svm_core.partitions.interface import Gathering, InMemory, Partitions
from svm_core.partitions.partition import Partition, Weighting, keys_of
from svm_core.problems.problem import Problem
from svm_core.solver.outcome import Outcome
from svm_core.stored.matrices import Array, Matrix, is_sparse, stack

BUNDLES = 32  # about. It does not follow the workers, since a pair's company decides how it is solved
REST_BUNDLES = 8  # fewer, since all the rows travel for each


def solve_all(partitions: Partitions, settings: SolverSettings, problems: ProblemSet, monitor: Monitor) -> Solutions:
    """Choose the method, and solve every problem by it.

    | rows of a problem           | linear kernel, few features | linear, wide and sparse | otherwise   |
    | --------------------------- | --------------------------- | ----------------------- | ----------- |
    | in one place, and very few  | batches                     | batches                 | batches     |
    | in one place                | Newton's method             | `sparse.whole`          | SMO         |
    | across the partitions       | Newton's method             | `sparse.across`         | the cascade |

    A problem with a ridge takes no batches. A large one in one place may take the cascade: see `cascade_in_memory`.
    Pairs of classes that fit in one node are gathered there, and come here again as rows in one place.
    """
    (method,) = partitions.map(_method, each={0: settings})
    if settings.max_rows is None:
        return partitions.map(solve_in_memory, settings, problems, method, partitions.threads)[0]
    ledger = _Ledger(len(problems), monitor)
    if len(problems) > 1:
        _solve_small(partitions, settings, problems, ledger)
    for output in np.flatnonzero(~ledger.done).tolist():
        own = Scoped(monitor, f"pair{output}") if len(problems) > 1 else monitor
        ledger.add(_solve_large(partitions, problems[output], settings, method, own, ledger.starts.get(output)))
    return Solutions.join(ledger.parts)


def _method(partition: Partition, settings: SolverSettings) -> Method:
    X = partition.X
    if suits_newton(settings, X.shape[1]):
        return Method.NEWTON
    return Method.SPARSE if suits_sparse(settings, X.shape[1], is_sparse(X)) else Method.GENERAL


def _solve_large(
    partitions: Partitions,
    problem: Problem,
    settings: SolverSettings,
    method: Method,
    monitor: Monitor,
    start: Coefficients | None,
) -> Solutions:
    if method is Method.NEWTON:
        return solve_by_newton(partitions, problem, settings, monitor)
    if method is Method.SPARSE:
        found = solve_across(partitions, problem, settings, monitor)
        if not worth_another_method(found, settings):
            return found
    return solve_by_cascade(partitions, problem, settings, monitor, start)


class _Ledger:
    """What is solved so far. A part is saved under the name of its first output."""

    def __init__(self, count: int, monitor: Monitor) -> None:
        self.monitor, self.done = monitor, np.zeros(count, bool)
        self.parts: list[Solutions] = []
        self.starts: dict[int, Coefficients] = {}
        for output in range(count):
            if state := monitor.saved(f"pair{output}"):
                self.parts.append(Solutions.from_state(state))
                self.done[state["solved"]] = True

    def add(self, part: Solutions) -> None:
        self.parts.append(part)
        self.done[part.outputs], proof = True, part.certificate
        if not part.support.implied and proof.worst_outcome is Outcome.CONVERGED:
            self.monitor.offer(f"pair{part.outputs[0]}", part.to_state)
        if len(self.done) > 1:
            values = {"objective": proof.dual.mean(), "gap": proof.kkt_gap.max()}
            values["n_support"] = np.mean(proof.free + proof.bounded)
            self.monitor.report(Event("pair", int(self.done.sum()), values, len(self.done)))

    def add_finished(self, part: Solutions) -> None:
        """A problem whose time slice ended goes on as a cascade, from where it was."""
        late, listed = part.certificate.outcome == Outcome.OUT_OF_TIME, part.support.listed
        for output, scale in zip(part.outputs[late].tolist(), part.certificate.scale[late], strict=True):
            own = listed.take(listed.outputs == output)
            self.starts[output] = Coefficients(own.keys, own.beta / scale)
        if not late.all():
            self.add(part.only(~late) if late.any() else part)


def _solve_small(partitions: Partitions, settings: SolverSettings, problems: ProblemSet, ledger: _Ledger) -> None:
    """Pairs that fit in one node, several to a task."""
    assert settings.max_rows is not None
    counts = partitions.total(class_counts, len(problems.totals))
    small = np.flatnonzero((problems.sizes(counts) <= settings.max_rows) & ~ledger.done).tolist()
    small = [at for at in small if not any(ledger.monitor.saved(f"pair{at}.{name}") for name in ("cascade", "sparse"))]
    if problems.against_rest:
        bundles = [small[first::REST_BUNDLES] for first in range(min(len(small), REST_BUNDLES))]
    else:
        bundles = list(pair_bundles(problems.take(small), counts, settings.max_rows, -(-len(small) // BUNDLES)))
    for wave in partitions.waves(range(len(bundles)), 2):
        gatherings = [_bundle_gathering(len(partitions), settings, problems.take(sorted(bundles[at]))) for at in wave]
        for part in partitions.gather(gatherings):
            ledger.add_finished(part)


def pair_bundles(problems: ProblemSet, counts: Array, max_rows: int, most: int) -> Iterator[list[int]]:
    """Runs of pairs that share classes, so that a class's rows travel once for several pairs."""
    first, second = problems.classes.T
    order = np.lexsort((first, second, first // max(1, int(np.sqrt(most)))))
    bundle: list[int] = []
    classes: set[int] = set()
    sizes, rows = counts.tolist(), 0
    for output, pair in zip(problems.outputs[order].tolist(), problems.classes[order].tolist(), strict=True):
        if bundle and (len(bundle) >= most or rows + sum(sizes[code] for code in {*pair} - classes) > max_rows):
            yield bundle
            bundle, classes, rows = [], set(), 0
        bundle.append(output)
        rows += sum(sizes[code] for code in {*pair} - classes)
        classes.update(pair)
    if bundle:
        yield bundle


def _bundle_gathering(partitions: int, settings: SolverSettings, problems: ProblemSet) -> Gathering:
    classes = np.arange(len(problems.totals)) if problems.against_rest else np.unique(problems.classes)
    arguments = dict.fromkeys(range(partitions), classes)
    return Gathering(partial(class_rows, problems.weighting), arguments, partial(_solve_bundle, settings, problems))


def class_rows(weighting: Weighting, partition: Partition, classes: Array) -> tuple[Array, Matrix, Array, Array]:
    at = np.flatnonzero(np.isin(partition.codes, classes))
    return keys_of(partition.index, at), partition.features(at), partition.codes[at], weighting.of(partition)[at]


def _solve_bundle(settings: SolverSettings, problems: ProblemSet, pieces: list[Any], threads: int) -> Solutions:
    keys, X, codes, weights = (stack(column) for column in zip(*pieces, strict=True))
    node = InMemory([Partition(0, {"X": X, "codes": codes, "weights": weights})], threads)
    weighted = replace(problems, weighting=Weighting(np.ones_like(problems.weighting.classes)))
    in_one_place = replace(settings, max_rows=None, max_seconds=SLICE_SECONDS)
    return solve_all(node, in_one_place, weighted, Monitor()).rekeyed(keys)


def class_counts(partition: Partition, classes: int) -> Array:
    return np.bincount(partition.codes, minlength=classes)
