"""From a problem's final variables, in one block or many, to its solution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svm_core.kernels.gram import run_starts
from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions, Support, Vectors
from svm_core.problems.certificate import Certificate, Ending, Sums
from svm_core.problems.problem import Problem
from svm_core.solver.converge import Findings
from svm_core.solver.outcome import Outcome
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array


class Share(NamedTuple):
    """One block's."""

    sums: Sums
    vectors: Vectors

    @classmethod
    def of(cls, problem: Problem, variables: Variables, offsets: Array, tol: float) -> "Share":
        sums = Sums.of(variables, offsets, problem.place(offsets).scale, tol)
        return cls(sums, vectors_of(problem, variables, offsets))


def vectors_of(problem: Problem, variables: Variables, offsets: Array) -> Vectors:
    """The variables of a row become one coefficient."""
    support, scale = variables.support(), problem.place(offsets).scale
    keys, beta, slack = problem.row_keys(support.keys), support.beta, np.maximum(support.excess(offsets), 0)
    if problem.per_row > 1 and len(keys):
        starts = run_starts(keys)
        kept = (beta := np.add.reduceat(beta, starts)) != 0
        keys, beta, slack = keys[starts][kept], beta[kept], np.maximum.reduceat(slack, starts)[kept]
    return Vectors(keys, np.full(len(keys), problem.output), beta * scale, slack * scale)


def conclude(
    problem: Problem,
    settings: SolverSettings,
    outcome: Outcome,
    findings: Findings,
    shares: Sequence[Share],
    steps: float,
    rounds: int = 0,
) -> Solutions:
    sums, gap = Sums.over([share.sums for share in shares]), findings.extremes.gap
    if outcome not in (Outcome.CONVERGED, Outcome.OUT_OF_TIME) and settings.max_steps is None:
        problem.explain_stop(gap, sums)
    ending, placement = (
        Ending(outcome, gap, findings.noise, steps, rounds),
        problem.place(problem.offsets(findings.extremes)),
    )
    certificate = Certificate.of(problem, ending, placement, sums, findings.rounding)
    vectors = shares[0].vectors if len(shares) == 1 else Vectors.join([share.vectors for share in shares])
    return Solutions(np.array([problem.output]), certificate, Support(vectors))
