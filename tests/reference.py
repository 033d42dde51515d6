"""Independent answers: textbook formulas and a general QP solver. Nothing here imports the product."""

from typing import NamedTuple

import clarabel
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist


def kernel(X, Z, kernel="rbf", gamma=1.0, degree=3, coef0=0.0):
    X, Z = (np.asarray(each.toarray() if sparse.issparse(each) else each, float) for each in (X, Z))
    if kernel in ("rbf", "laplacian"):
        return np.exp(-gamma * cdist(X, Z, "sqeuclidean" if kernel == "rbf" else "cityblock"))
    if kernel == "linear":
        return X @ Z.T
    return (gamma * X @ Z.T + coef0) ** degree if kernel == "poly" else np.tanh(gamma * X @ Z.T + coef0)


def qp_optimum(K, y, bounds):
    """The dual's maximum, by an interior-point method. y is -1 or 1."""
    n, settings = len(y), clarabel.DefaultSettings()
    settings.verbose = False
    constraints = sparse.vstack([y[None, :], -sparse.eye(n), sparse.eye(n)], format="csc")
    limits = np.concatenate([[0], np.zeros(n), np.broadcast_to(bounds, n)])
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(2 * n)]
    solution = clarabel.DefaultSolver(
        sparse.triu(K * np.outer(y, y), format="csc"), -np.ones(n), constraints, limits, cones, settings
    ).solve()
    assert "Solved" in str(solution.status)
    return -solution.obj_val


class Audit(NamedTuple):
    gap: float
    dual: float
    primal: float
    margin: float


def audit(model, X, labels, weights=1.0):
    """A two-class estimator's certificate, recomputed in float64 from its public attributes."""
    y, beta = np.where(labels == model.classes_[1], 1.0, -1.0), np.zeros(len(labels))
    beta[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    bounds = np.broadcast_to(model.C * np.asarray(weights, float), len(y))
    assert (y * beta >= 0).all()
    assert (y * beta <= bounds).all()
    assert abs(beta.sum()) <= 1e-7 * np.abs(beta).sum()
    shape = (model.kernel, model._gamma, model.degree, model.coef0)
    sums = np.concatenate(
        [
            kernel(X[top : top + 2000], X[model.support_], *shape) @ beta[model.support_]
            for top in range(0, len(y), 2000)
        ]
    )
    gradient, norm = y - sums, beta @ sums
    rises, falls = beta < np.maximum(y * bounds, 0), beta > np.minimum(y * bounds, 0)
    penalty = 0 if np.isinf(model.C) else bounds @ np.maximum(0, 1 - y * (sums + model.intercept_[0]))
    gap = max(gradient[rises].max() - gradient[falls].min(), 0)
    return Audit(gap, np.abs(beta).sum() - norm / 2, norm / 2 + penalty, norm**-0.5 if norm > 0 else np.inf)


def perceptron(X, y, batch_size, epochs, rate=1.0, start=None):
    """The mini-batch rule, line by line. Returns the last weights, their mean and the mistakes; intercept last."""
    X = np.column_stack([X, np.ones(len(X))])
    w, history, mistakes = np.zeros(X.shape[1]) if start is None else start, [], 0
    for _ in range(epochs):
        for first in range(0, len(X), batch_size):
            rows, signs = X[first : first + batch_size], y[first : first + batch_size]
            wrong = signs * (rows @ w) <= 0
            w = w + rate * signs[wrong] @ rows[wrong]
            history.append(w)
            mistakes += wrong.sum()
    return w, np.mean(history, axis=0), mistakes


class Dual(NamedTuple):
    """maximise p'b - b'Kb / 2 in a box, with sums @ b = totals. Variable t belongs to the row `rows[t]`."""

    rows: np.ndarray
    p: np.ndarray
    bounds: np.ndarray  # the other end of each box is zero
    sums: np.ndarray
    totals: list

    @classmethod
    def of(cls, kind, y, weights, C=1.0, nu=0.5, epsilon=0.1):
        n, rows, total = len(weights), np.arange(len(weights)), weights.sum()
        if kind == "one_class":
            return cls(rows, np.zeros(n), weights, np.ones((1, n)), [nu * total])
        if kind == "svc":
            return cls(rows, 2.0 * y - 1, (2.0 * y - 1) * C * weights, np.ones((1, n)), [0])
        if kind == "nu_svc":
            sums = np.array([y == 1, y == 0], float)
            return cls(rows, np.zeros(n), (2.0 * y - 1) * weights, sums, [nu * total / 2, -nu * total / 2])
        rows, bounds = np.tile(rows, 2), C * np.append(weights, -weights)
        if kind == "svr":
            return cls(rows, np.append(y - epsilon, y + epsilon), bounds, np.ones((1, 2 * n)), [0])
        sums = np.array([bounds > 0, bounds < 0], float)
        return cls(rows, np.tile(y, 2), bounds, sums, [C * nu * total / 2, -C * nu * total / 2])

    def optimum(self, K):
        """Below and above: the interior-point method's own two objectives."""
        n, settings = len(self.p), clarabel.DefaultSettings()
        settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel, settings.tol_feas = False, 1e-10, 1e-10, 1e-10
        constraints = sparse.vstack([self.sums, -sparse.eye(n), sparse.eye(n)], format="csc")
        limits = np.concatenate([self.totals, -np.minimum(self.bounds, 0), np.maximum(self.bounds, 0)])
        cones = [clarabel.ZeroConeT(len(self.totals)), clarabel.NonnegativeConeT(2 * n)]
        Q = sparse.triu(K[np.ix_(self.rows, self.rows)], format="csc")
        solution = clarabel.DefaultSolver(Q, -self.p, constraints, limits, cones, settings).solve()
        assert "Solved" in str(solution.status)
        return sorted([-solution.obj_val, -solution.obj_val_dual])


def objectives(kind, model, X, y, weights):
    """The dual and the primal of a fitted estimator, in float64, from the textbook's formulas."""
    beta, b = np.zeros(len(weights)), model.intercept_[0]
    beta[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    shape, vectors = (model.kernel, model._gamma, model.degree, model.coef0), X[model.support_]
    g = np.concatenate(
        [kernel(X[top : top + 2000], vectors, *shape) @ beta[model.support_] for top in range(0, len(beta), 2000)]
    )
    half, mass = beta @ g / 2, getattr(model, "nu", None) and model.nu * weights.sum()
    if kind == "one_class":
        return -half, half + mass * b + weights @ np.maximum(-g - b, 0)
    if kind == "svc":
        return np.abs(beta).sum() - half, half + model.C * weights @ np.maximum(1 - (2 * y - 1) * (g + b), 0)
    if kind == "nu_svc":
        rho = mass / np.abs(beta).sum()
        return -half * rho**2, half * rho**2 - mass * rho + rho * weights @ np.maximum(1 - (2 * y - 1) * (g + b), 0)
    errors = np.abs(y - g - b)
    if kind == "svr":
        return y @ beta - model.epsilon * np.abs(beta).sum() - half, half + model.C * weights @ np.maximum(
            errors - model.epsilon, 0
        )
    return y @ beta - half, half + model.C * (mass * model.epsilon_ + weights @ np.maximum(errors - model.epsilon_, 0))
