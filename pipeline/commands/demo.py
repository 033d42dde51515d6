"""`demo`: the ordinary training job, on the handwritten digits that come with scikit-learn."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.data.storage import locate
from pipeline.home import home


def demo_defaults() -> dict[str, Any]:
    path = home("demo") / "digits.parquet"
    if not path.exists():
        from sklearn.datasets import load_digits

        digits = load_digits()
        columns = dict(zip(digits.feature_names, digits.data.T.astype("uint8"), strict=True))
        with locate(path).written_whole() as stream:
            pq.write_table(pa.table(columns | {"label": digits.target}), stream)
    return {"data.train": str(path), "preprocess.scale": "minmax"}
