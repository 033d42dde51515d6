"""The whole SVM fit: each pair of classes goes to the method that suits its size, then they become one model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from svm_core.methods.cascade.cascade import fit_cascade
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.in_memory import solve_pairs
from svm_core.methods.newton.newton import fit_hinge, suits_newton
from svm_core.methods.settings import SLICE_SECONDS, Pair, SvmSettings
from svm_core.methods.solutions import Listed, PairFit, Support
from svm_core.monitor import Event, Monitor, Scoped
from svm_core.partitions.interface import Job, Partitions
from svm_core.partitions.partition import Partition, Weighting, by_partition, keys_of
from svm_core.problems.certificate import summarise
from svm_core.solver.converge import Outcome
from svm_core.stored.machines import KernelMachine, LinearMachine
from svm_core.stored.matrices import Array, Matrix, is_sparse, stack, to_sparse


@dataclass(frozen=True)
class SvmFit:
    machine: KernelMachine | LinearMachine
    pairs: list[PairFit]  # in the order of combinations(range(classes), 2)
    metrics: dict[str, float]

    @property
    def outcome(self) -> Outcome:
        return max(fit.certificate.outcome for fit in self.pairs)


def fit_svm(partitions: Partitions, settings: SvmSettings, weighting: Weighting, monitor: Monitor) -> SvmFit:
    pairs = [Pair(*classes, weighting, settings.C) for classes in combinations(range(len(weighting.classes)), 2)]
    if settings.max_rows is None:
        (fits,) = partitions.map(solve_pairs, settings, pairs, partitions.threads)
    else:
        fits = _fit_pairs(partitions, settings, pairs, monitor)
    machine, n_support = _assemble(partitions, settings, fits)
    metrics = summarise([fit.certificate for fit in fits], settings.kernel.definite)
    return SvmFit(machine, fits, metrics | {"n_support": n_support, "feedback_rounds": max(f.rounds for f in fits)})


def _fit_pairs(partitions: Partitions, settings: SvmSettings, pairs: list[Pair], monitor: Monitor) -> list[PairFit]:
    """Small pairs run side by side, several to a task. A large pair has all the workers to itself."""
    assert settings.max_rows is not None
    fits: dict[int, PairFit] = {}
    starts: dict[int, Coefficients] = {}
    for number in range(len(pairs)):
        if state := monitor.saved(f"pair{number}"):
            fits[number] = PairFit.from_state(state)

    def finish(number: int, fit: PairFit) -> None:
        fits[number] = fit
        if isinstance(fit.support, Listed) and fit.certificate.outcome is Outcome.CONVERGED:
            monitor.offer(f"pair{number}", fit.to_state)
        if len(pairs) > 1:
            proof = fit.certificate
            values = {"objective": proof.dual_objective, "gap": proof.kkt_gap}
            monitor.report(
                Event("pair", len(fits), values | {"n_support": proof.sums.free + proof.sums.bounded}, len(pairs))
            )

    counts = partitions.total(_class_counts, len(pairs[0].weighting.classes))
    small = [n for n, pair in enumerate(pairs) if counts[pair.first] + counts[pair.second] <= settings.max_rows]
    small = [n for n in small if len(pairs) > 1 and n not in fits and not monitor.saved(f"pair{n}.cascade")]
    bundles = list(_bundles(small, pairs, counts, settings.max_rows, -(-len(small) // (4 * partitions.width))))
    for wave in partitions.waves(range(len(bundles)), 2):
        jobs = [_bundle_job(len(partitions), settings, [pairs[n] for n in bundles[at]]) for at in wave]
        for at, results in zip(wave, partitions.gather(jobs), strict=True):
            for number, fit in zip(bundles[at], results, strict=True):
                if fit.certificate.outcome is Outcome.OUT_OF_BUDGET and fit.steps < settings.step_limit(
                    fit.certificate.sums.rows
                ):
                    starts[number] = Coefficients(fit.support.keys, fit.support.beta)  # its time slice ended
                else:
                    finish(number, fit)

    (width,) = partitions.map(_width, each={0: None})
    for number, pair in enumerate(pairs):
        if number not in fits:
            own = Scoped(monitor, f"pair{number}") if len(pairs) > 1 else monitor
            if suits_newton(settings, width):
                finish(number, fit_hinge(partitions, pair, settings, own))
            else:
                finish(number, fit_cascade(partitions, pair, settings, own, starts.get(number)))
    return [fits[number] for number in range(len(pairs))]


def _bundles(numbers: list[int], pairs: list[Pair], counts: Array, max_rows: int, most: int) -> Iterator[list[int]]:
    """Runs of pairs that share classes, so that a class's rows travel once for several pairs."""
    side = max(1, int(np.sqrt(most)))
    bundle: list[int] = []
    classes: set[int] = set()
    for number in sorted(numbers, key=lambda n: (pairs[n].first // side, pairs[n].second, pairs[n].first)):
        own = {pairs[number].first, pairs[number].second}
        if bundle and (len(bundle) >= most or counts[list(classes | own)].sum() > max_rows):
            yield bundle
            bundle, classes = [], set()
        bundle.append(number)
        classes |= own
    if bundle:
        yield bundle


def _bundle_job(partitions: int, settings: SvmSettings, pairs: list[Pair]) -> Job:
    classes = sorted({code for pair in pairs for code in (pair.first, pair.second)})
    select = partial(_class_rows, pairs[0].weighting)
    return Job(select, dict.fromkeys(range(partitions), classes), partial(_solve_bundle, settings, pairs))


def _class_rows(weighting: Weighting, partition: Partition, classes: list[int]) -> tuple[Array, Matrix, Array, Array]:
    at = np.flatnonzero(np.isin(partition.codes, classes))
    return keys_of(partition.index, at), partition.features(at), partition.codes[at], weighting.of(partition)[at]


def _solve_bundle(settings: SvmSettings, pairs: list[Pair], pieces: list[Any], threads: int) -> list[PairFit]:
    keys, X, codes, weights = (stack(column) for column in zip(*pieces, strict=True))
    plain = Weighting(np.ones_like(pairs[0].weighting.classes))
    node = Partition(0, {"X": X, "codes": codes, "weights": weights})
    sliced = replace(settings, max_seconds=SLICE_SECONDS)
    fits = solve_pairs(node, sliced, [replace(pair, weighting=plain) for pair in pairs], threads)
    return [replace(fit, support=replace(fit.support, keys=keys[fit.support.keys])) for fit in fits]


def _assemble(
    partitions: Partitions, settings: SvmSettings, fits: list[PairFit]
) -> tuple[KernelMachine | LinearMachine, int]:
    intercepts = np.array([fit.intercept for fit in fits])
    if fits[0].w is not None:
        each = {index: [fit.support.within(index) for fit in fits] for index in range(len(partitions))}
        return LinearMachine(np.array([fit.w for fit in fits]), intercepts), sum(partitions.map(_count, each=each))

    keys, index = np.unique(np.concatenate([fit.support.keys for fit in fits]), return_inverse=True)
    vectors = stack(partitions.map(Partition.features, each=by_partition(keys) or {0: keys})).astype(np.float64)
    beta = np.concatenate([fit.support.beta for fit in fits])
    starts = np.cumsum([0, *(len(fit.support.keys) for fit in fits)])
    if settings.kernel.name == "linear":
        w = to_sparse((beta, index, starts), (len(fits), len(keys))) @ vectors
        return LinearMachine(to_sparse(w) if is_sparse(w) else w, intercepts), len(keys)
    return KernelMachine(settings.kernel, vectors, beta, index, starts, intercepts), len(keys)


def _count(partition: Partition, supports: Sequence[Support]) -> int:
    return len(np.unique(np.concatenate([support.rows(partition).positions for support in supports])))


def _class_counts(partition: Partition, classes: int) -> Array:
    return np.bincount(partition.codes, minlength=classes)


def _width(partition: Partition, _: None) -> int:
    return int(partition.store["X"].shape[1])
