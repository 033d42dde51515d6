"""Leaves, merges, feedback."""

from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.feedback import Feedback
from svm_core.methods.cascade.plan import make_plan
from svm_core.methods.cascade.region_leaves import solve_region_leaves
from svm_core.methods.cascade.tree import Tree
from svm_core.methods.conclusion import conclude
from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.problems.problem import Problem
from svm_core.solver.converge import converge


def solve_by_cascade(
    partitions: Partitions,
    problem: Problem,
    settings: SolverSettings,
    monitor: Monitor,
    start: Coefficients | None = None,
) -> Solutions:
    """The tree only finds a good feasible start. The feedback rounds make the result exact."""
    plan, saved, rounds = make_plan(partitions, problem, settings), monitor.saved("cascade"), 0
    if saved and "rounds" in saved:
        start, rounds = Coefficients(saved["keys"], saved["values"]), int(saved["rounds"])
    if start is None and plan.regions is not None:
        start = solve_region_leaves(partitions, plan, monitor, saved)
    if start is None:
        tree = Tree(partitions, plan, monitor, saved)
        tree.solve_leaves()
        while tree.merge():
            pass
        start = tree.coefficients()
    feedback, shares = Feedback(partitions, plan, monitor, start, rounds), None
    while shares is None:  # a partition that is lost after the audit needs another
        outcome, findings = converge(feedback, settings.tol)
        shares = feedback.shares(findings)
    return conclude(problem, settings, outcome, findings, shares, feedback.steps, feedback.progress.rounds)
