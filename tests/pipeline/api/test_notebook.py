"""What a job, its result and its model show at a prompt and in a notebook."""

import pytest

from pipeline import Job, load_model
from tests.samples import frame_of, noisy, write

MARKUP = "<script>alert(1)</script>"


def test_the_short_forms_keep_text_as_text(name, tracking, capfd):
    frame = frame_of(*noisy(200, 30)).rename(columns={"x0": MARKUP})
    frame["label"] = frame["label"].map({0: "<b>no</b>", 1: "yes\x1b[2J"})
    job = Job({"data.train": frame, "model.type": "lda", "mlflow": {"experiment": name, "model_name": name}})
    result = job.train()
    assert capfd.readouterr().out == ""
    model = load_model(result.model_uri)
    for each in (result, model, job.check()):
        assert len(repr(each)) < 700
        assert "\x1b" not in repr(each)
    assert result.model_uri in repr(result)
    assert f"{result.metrics['test_accuracy']:.4g}" in result._repr_html_()
    assert f"{MARKUP}, x1" in repr(model)
    assert "and 22 more" in repr(model)
    page = model._repr_mimebundle_()["text/html"]
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<b>" not in page


@pytest.mark.slow
def test_a_kernel_shows_progress_and_then_the_result(name, tracking, tmp_path, monkeypatch):
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import start_new_kernel

    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    rows = write(frame_of(*noisy(200)), tmp_path / "rows.parquet")
    config = {"data.train": str(rows), "model.C": 1, "mlflow": {"experiment": name, "model_name": name}}
    manager, kernel = start_new_kernel()
    messages = []
    try:
        cell = f"from pipeline import Job; Job({config}).train()"
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=300)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    shown = [(each["msg_type"], each["content"]["data"]) for each in messages if "data" in each["content"]]
    (first, *updates, last) = shown
    assert (first[0], first[1]["text/plain"]) == ("display_data", "reading the rows")
    assert {kind for kind, _ in updates} == {"update_display_data"}
    assert any("<progress value=" in data["text/html"] for _, data in updates)
    assert updates[-1][1]["text/html"] == ""
    assert last[0] == "execute_result"
    assert last[1]["text/plain"].startswith("TrainResult\n")
    assert f"models:/{name}/1" in last[1]["text/html"]
