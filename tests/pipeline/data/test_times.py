"""Times in text, in folder names, and as Spark stores them."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from svm_core.stored.inputs import Calendar
from svm_core.stored.moments import read_moment


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("20240709081559Z", "2024-07-09T08:15:59+00:00"),
        ("20240709081559.25+0530", "2024-07-09T08:15:59.250000+05:30"),
        ("202407090815", "2024-07-09T08:15:00"),
        ("20240709T081559z", "2024-07-09T08:15:59+00:00"),
        ("20240709", "2024-07-09T00:00:00"),
        ("2024-W28-2", "2024-07-09T00:00:00"),
        ("2024-07-09 08:15:59 -03", "2024-07-09T08:15:59-03:00"),
        ("2024-07-09T08:15:59,123456789", "2024-07-09T08:15:59.123456"),
        ("2024-07-09_08:15", "2024-07-09T08:15:00"),
        ("2024-07-09-08", "2024-07-09T08:00:00"),
    ],
)
def test_text_is_read_as_the_time_it_names(text, expected):
    assert read_moment(text).isoformat() == expected


@pytest.mark.parametrize(
    "text",
    [
        "2024-07-09+01:00",
        "2024-07-09-05:00",
        "2024-07-09-08-15",
        "2024-07-09T08-15",
        "2024-07-09T08.5",
        "2024-07-09T08:15.5",
        "2024-07-09T08:15+01:75",
        "2024-07-09108:15",
        "2024-02-30",
        "1701011210",
        "1701011210000",
        "",
    ],
)
def test_text_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match="is not a time in ISO form"):
        read_moment(text)


def test_a_model_reads_a_time_without_separators():
    spec = Calendar("t", "UTC")
    expected = spec.read(pd.Series([datetime(2024, 7, 9, 8, 15, 59)]))
    np.testing.assert_array_equal(spec.read_list(["20240709081559Z"]), expected)
