"""What a job that is run again makes of its earlier decision."""

import pytest

from tests.samples import frame_of, noisy, write


@pytest.mark.parametrize("fault", ["promotion.min_accuracy=0.999", "threshold.value=500"], ids=["a floor", "no skill"])
def test_a_failed_job_fails_again_until_it_is_overruled(train, cli, name, tmp_path, fault):
    job = (write(frame_of(*noisy(300)), tmp_path / "rows.parquet"), "model.type=lda", fault)
    first = train(*job, code=5).result
    assert train(*job, code=5).result == first | {"status": "skipped"}
    cli("promote", name, "1")
    overruled = train(*job).result
    assert (overruled["status"], overruled["promoted"]) == ("skipped", True)
    assert overruled["promotion_reason"].endswith("it was promoted since")
