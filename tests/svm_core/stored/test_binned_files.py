"""A binned model on disk."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from svm_core.stored.files import DamagedFilesError, load_model, save_model
from tests.pipeline.export.made_up import made_up, rows


def test_the_arrays_give_the_decision_values_as_the_manual_says(tmp_path):
    model = made_up("rest", "binned")
    save_model(model, tmp_path)
    arrays, row = dict(np.load(tmp_path / "arrays.npz")), np.random.default_rng(0).normal(size=model.preprocessor.width)
    expected, first_cell = arrays["intercepts"].copy(), 0
    for grid, size in enumerate(arrays["grid_sizes"].tolist()):
        cuts = range(*arrays["grid_starts"][grid : grid + 2])
        above = [at for at in cuts if np.float32(row[arrays["grid_features"][at]]) > arrays["grid_cuts"][at]]
        expected += arrays["cell_weights"][first_cell + sum(arrays["grid_keys"][above].tolist()) % size]
        first_cell += size
    loaded = load_model(tmp_path)
    np.testing.assert_allclose(loaded.machine.decide_with_numpy(row[None])[0], expected, atol=1e-12)
    pd.testing.assert_frame_equal(loaded.predict(rows()), model.predict(rows()))


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("features", lambda values: values + 1, "cuts none of the 12 features"),
        ("features", lambda values: values - 1, "cuts none of the 12 features"),
        ("sizes", lambda values: values * 3, "not a power of two"),
        ("sizes", lambda values: values * 2, "a weight for each cell"),
        ("starts", lambda values: values * 2, "does not divide the cuts"),
        ("keys", lambda values: values[1:], "does not divide the cuts"),
    ],
)
def test_grids_that_point_outside_their_arrays_are_refused(name, change, reason, tmp_path):
    model = made_up("two", "binned")
    grids = replace(model.machine.grids, **{name: change(getattr(model.machine.grids, name))})
    save_model(model.with_machine(replace(model.machine, grids=grids)), tmp_path)
    with pytest.raises(DamagedFilesError, match=reason):
        load_model(tmp_path)
