"""A running server's metrics."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.pipeline.serve.servers import alive, metrics, start
from tests.processes import ask, http, wait_until
from tests.samples import messy, write


@pytest.mark.parametrize("workers", [1, 2])
def test_metrics_count_every_request_once_even_when_workers_die(train, processes, tmp_path, workers):
    odd = 'a"b\\\n{é}'
    frame = messy().rename(columns={"colour": odd}).replace({"label": {">50K": odd}})
    uri = train(write(frame, tmp_path / "a.parquet"), "model.type=lda").result["model_uri"]
    server, port = start(processes, uri, "--workers", workers)
    usual = {"size": 90, odd: "red", "shape": "flat", "count": 1, "flag": True}
    body = {"instances": [usual, usual | {"size": 10, odd: "pink"}, usual | {odd: None, "count": None}]}
    with ThreadPoolExecutor(8) as pool:
        assert [len(each) for each in pool.map(lambda _: ask(port, body), range(40))] == [3] * 40
    assert http(port, "/invocations", {"instances": [usual | {"size": "big"}]})[0] == 400
    expected = {
        ("svm_requests_total", "200"): 40,
        ("svm_requests_total", "400"): 1,
        ("svm_errors_total",): 1,
        ("svm_request_seconds_count",): 41,
        ("svm_rows_total",): 120,
        ("svm_predictions_total", odd): 80,
        ("svm_predictions_total", "<=50K"): 40,
        ("svm_nulls_total", odd): 40,
        ("svm_nulls_total", "count"): 40,
        ("svm_unseen_categories_total", odd): 40,
    }

    def counted():
        return {key: value for key, value in metrics(port).items() if key[0].endswith(("_total", "_count"))}

    assert counted() == expected
    if workers > 1:
        wait_until(lambda: metrics(port)["svm_model_workers", "1"] == workers, server)
        for child in server.family()[1:]:
            if "spawn_main" in " ".join(child.cmdline()):
                child.kill()
        wait_until(lambda: server.log.count("starting another") == workers, server)
        assert counted() == expected
        wait_until(lambda: metrics(port)["svm_model_workers", "1"] == workers, server)
    children = server.family()[1:]
    server.popen.send_signal(signal.SIGTERM)
    server.finish(143)
    wait_until(lambda: not any(map(alive, children)))
