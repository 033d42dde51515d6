"""The whole fit within a budget: the exact model if that is small enough, or else the best on chosen vectors."""

from dataclasses import dataclass, replace

import numpy as np

from svm_core.budget.choosing import CANDIDATES_PER_VECTOR, Pilot, choose_vectors, pilot_fit
from svm_core.budget.outputs import Solved, solve_on
from svm_core.fitting import Fit
from svm_core.methods.problem_set import ProblemSet
from svm_core.monitor import Monitor, State
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Weighting
from svm_core.reduction import machine_on
from svm_core.solver.outcome import Outcome
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Matrix, is_sparse, to_sparse
from svm_core.svm import SvmSettings


@dataclass(frozen=True, kw_only=True)
class BudgetFit(Fit):
    """An approximation. Its `outcome` says whether it is the best on its vectors."""

    solved: Solved

    @property
    def converged(self) -> bool:
        """It makes no claim about the exact problem's KKT gap."""
        return False

    def failure(self, tol: float) -> str:
        gap = self.solved.budget_gap.max()
        return f"the gap to the best model on its vectors is {gap:.3g}, over tol={tol:g}: {self.outcome.advice}"


@dataclass(frozen=True)
class BudgetSettings:
    """For C-classification and epsilon-regression, squared or not, with a finite C and a definite, nonlinear kernel."""

    exact: SvmSettings
    max_vectors: int
    bounded: bool = True  # whether to bound the exact optimum. A fold's fit never does
    may_be_exact: bool = True  # if the exact model keeps to the budget

    def fit(self, partitions: Partitions, weighting: Weighting, monitor: Monitor) -> Fit:
        exact, most = self.exact, self.max_vectors
        totals = np.sum(partitions.map(weighting.class_totals), axis=0)
        if weighting.held_out is None:
            exact.problem.require_feasible(totals)
        if saved := monitor.saved("vectors"):
            vectors, duals = _from_state(saved), saved["duals"]
        else:
            pilot = pilot_fit(partitions, exact, weighting, most, monitor)
            # With so few support vectors, the exact fit costs no more than this one.
            if self.may_be_exact and pilot.expected <= CANDIDATES_PER_VECTOR * most:
                found = replace(exact, max_steps=None).fit(partitions, weighting, monitor)  # those are Newton's steps
                assert isinstance(found.machine, KernelMachine)
                assert found.solutions is not None
                count = found.machine.vectors.shape[0]
                if count <= most:
                    return replace(found, metrics=found.metrics | {"n_vectors": count})
                pilot = Pilot.of_all_rows(found.machine, found.solutions.certificate.dual)
            vectors, duals = choose_vectors(pilot, exact.kernel, most, weighting.seed, partitions.threads), pilot.duals
            monitor.offer("vectors", lambda: {**_to_state(vectors), "duals": duals})

        problems, bounded = ProblemSet.of(exact.problem, weighting, totals), self.bounded and weighting.held_out is None
        basis, solved = solve_on(vectors, partitions, exact, problems, bounded, monitor)
        solved = solved._replace(dual=np.maximum(solved.dual, duals))
        machine = machine_on(exact.kernel, basis.vectors, solved.coefficients, solved.intercept)
        metrics = {"n_vectors": len(basis), "n_support": len(basis)} | summary(solved, len(totals) > 1)
        return BudgetFit(machine, Outcome(int(solved.outcome.max())), metrics, pairwise=True, solved=solved)


def summary(solved: Solved, has_margin: bool) -> dict[str, float]:
    """Over the outputs: objectives add up, gaps are the worst, the margin is the least."""
    found = {
        "dual_objective": float(solved.dual.sum()),
        "primal_objective": float(solved.primal.sum()),
        "duality_gap": float(np.max((solved.primal - solved.dual) / np.maximum(solved.primal, 1e-300))),
        "budget_gap": float(solved.budget_gap.max()),
        "newton_steps": int(solved.steps.max()),
    }
    with np.errstate(divide="ignore"):
        return found | ({"margin": float(solved.squared_norm.max() ** -0.5)} if has_margin else {})


def driver_bytes(vectors: int, outputs: int, row_bytes: float) -> float:
    """About the most that a fit holds: a few square matrices, the sample, and the coefficients with their copies."""
    return 48.0 * vectors**2 + 8.0 * vectors * row_bytes + 48.0 * vectors * outputs


def _to_state(X: Matrix) -> State:
    if is_sparse(X):
        return {"data": X.data, "indices": X.indices, "starts": X.indptr, "shape": np.array(X.shape)}
    return {"dense": X}


def _from_state(state: State) -> Matrix:
    if "dense" in state:
        return state["dense"]
    return to_sparse((state["data"], state["indices"], state["starts"]), tuple(state["shape"].tolist()))
