"""A text's linear scores: the fit, and which rows' targets each score may depend on."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from pipeline.config.schema import Preprocess
from pipeline.features import text_score
from pipeline.features.rows import LabelledRows
from pipeline.features.text_score import PENALTY, fit_scores, predicts_target, score_features, scores_in_fold
from pipeline.features.transforms import FeatureSet, training_features
from svm_core.stored.columns import ColumnError
from svm_core.stored.text import Text

TEXT = Text("note")


def notes(rows=300):
    """Two targets that the text tells, and one of coin flips."""
    draw = np.random.default_rng(0)
    words = np.array(["".join(draw.choice(list("abcdefghiklmnoprstu"), 5)) for _ in range(2000)])
    targets = draw.integers(2, size=(rows, 3)).astype(float)
    texts = [" ".join([*draw.choice(words, 5), "late" * int(a), "broken" * int(b)]) for a, b, _ in targets]
    return LabelledRows({"note": TEXT.read_list(texts)}, targets, None, np.arange(rows))


def features_of(rows):
    spec = fit_scores(TEXT, rows)
    return FeatureSet((spec,), tuple(score_features(spec, rows)))


def test_each_fit_is_weighted_ridge_regression_without_its_fold(monkeypatch):
    monkeypatch.setattr(text_score, "TOLERANCE", 1e-6)
    rows = replace(notes(), weights=np.random.default_rng(1).uniform(0.2, 3, 300))
    spec, column = fit_scores(TEXT, rows), rows.columns["note"]
    X = spec.encode(column, None)
    kept = [rows.groups % 5 != fold for fold in range(-1, 5)]
    theirs = np.array(
        [
            Ridge(PENALTY, solver="lsqr", tol=1e-9).fit(X[at], rows.targets[at], rows.relative_weights[at]).predict(X)
            for at in kept
        ]
    )
    out_of_fold = theirs[1 + rows.groups % 5, np.arange(300)]
    expected = (theirs - out_of_fold.mean(axis=0)) / out_of_fold.std(axis=0)
    assert spec.readings(column) == pytest.approx(np.hstack(expected), abs=2e-3)


def test_training_rows_get_scores_that_do_not_remember_them():
    rows = notes()
    preprocessor = features_of(rows).preprocessor(Preprocess())
    in_sample, training = (
        [np.corrcoef(x, target)[0, 1] for x, target in zip(X.T, rows.targets.T, strict=True)]
        for X in (preprocessor.encode(rows.columns), training_features(preprocessor, rows.columns, rows.groups))
    )
    assert in_sample[2] > 0.7
    assert abs(training[2]) < 0.17  # three standard errors
    assert min(training[:2]) > 0.8


def test_no_score_of_a_fold_depends_on_its_validation_targets():
    rows, train, validation = notes(), np.arange(200), np.arange(200, 300)
    flipped = replace(rows, targets=np.vstack([rows.targets[train], 1 - rows.targets[validation]]))
    scores = scores_in_fold(TEXT, rows, train, validation)
    assert np.array_equal(scores, scores_in_fold(TEXT, flipped, train, validation))
    assert np.corrcoef(scores[validation, 0], rows.targets[validation, 0])[0, 1] > 0.8


def test_a_text_predicts_only_the_targets_that_it_tells():
    rows = notes()
    found = [predicts_target(TEXT, replace(rows, targets=rows.targets[:, [at]])) for at in range(3)]
    assert found == [True, True, False]


def test_a_null_is_an_empty_text_unless_nulls_are_refused():
    features, columns = features_of(notes()), {"note": TEXT.read_list([None, ""])}
    null, empty = features.preprocessor(Preprocess()).encode(columns)
    assert null == pytest.approx(empty)
    with pytest.raises(ColumnError, match="'note' has a missing value"):
        features.preprocessor(Preprocess(missing="error")).encode(columns)


def test_a_fold_without_a_word_has_finite_scores():
    rows = replace(notes(), columns={"note": TEXT.read_list([None] * 299 + ["late"])})
    assert np.isfinite(scores_in_fold(TEXT, rows, np.arange(200), np.arange(200, 300))).all()
