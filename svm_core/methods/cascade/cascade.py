"""Leaves, merges, feedback."""

from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.feedback import Feedback
from svm_core.methods.cascade.plan import make_plan
from svm_core.methods.cascade.tree import Tree
from svm_core.methods.settings import Pair, SvmSettings
from svm_core.methods.solutions import PairFit
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions


def fit_cascade(
    partitions: Partitions, pair: Pair, settings: SvmSettings, monitor: Monitor, start: Coefficients | None = None
) -> PairFit:
    """The tree only finds a good feasible start. The feedback rounds make the result exact."""
    plan, saved, rounds = make_plan(partitions, pair, settings), monitor.saved("cascade"), 0
    if saved and "rounds" in saved:
        start, rounds = Coefficients(saved["keys"], saved["values"]), int(saved["rounds"])
    if start is None:
        tree = Tree(partitions, plan, monitor, saved)
        tree.solve_leaves()
        while tree.merge():
            pass
        start = tree.coefficients()
    return Feedback(partitions, plan, monitor, start, rounds).run()
