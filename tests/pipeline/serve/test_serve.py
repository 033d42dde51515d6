"""`serve`, as a process."""

import json
import os
import re
import signal
import socket

import mlflow
import numpy as np
import pandas as pd
import pytest

from tests.ports import free_port
from tests.processes import ask, http, listening, wait_until
from tests.samples import ROOT, messy, write


def refusal(port, body, kind="application/json"):
    status, text = http(port, "/invocations", body, kind)
    assert status == 400, text
    return json.loads(text)["message"]


def test_serve_answers_as_the_batch_does_and_names_a_bad_column(train, tracking, processes, name, tmp_path):
    frame = messy().assign(
        code=np.resize(["01", "1", "02"], 600),
        land=np.resize(["NA", "None", "null", "a,\nb", None], 600),
        grade=pd.Categorical(np.resize([1.0, 2.0, 2.5, np.nan], 600)),
        known=pd.Series(np.resize([True, False, None], 600), dtype="boolean"),
    )
    uri, port = train(write(frame, tmp_path / "a.parquet"), "model.probability=true").result["model_uri"], free_port()
    server, rows = processes.job("serve", f"models:/{name}@champion", "--port", port), frame[:60].drop(columns="seen")
    expected = mlflow.pyfunc.load_model(uri).predict(rows)
    records = json.loads(rows.to_json(orient="records", double_precision=15))
    wait_until(lambda: listening(port), server)
    assert http(port, "/ping")[0] == 200
    assert {each.laddr.ip for each in server.family()[0].net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}

    for body, kind in (
        ({"dataframe_records": records}, "application/json"),
        ({"dataframe_records": [dict(reversed(record.items())) for record in records]}, "application/json"),
        ({"instances": records}, "application/json"),
        (rows.to_csv(index=False).encode(), "text/csv"),
        (rows.to_csv(lineterminator="\r\n").encode("utf-8-sig"), "text/csv"),
    ):
        pd.testing.assert_frame_equal(ask(port, body, kind), expected)

    as_r_writes = rows.assign(colour=rows["colour"].fillna("NA"), code=rows["code"].replace("02", "2"))
    assert rows["colour"].isna().any()
    pd.testing.assert_frame_equal(ask(port, as_r_writes.to_csv().encode(), "text/csv"), expected)

    without = {key: value for key, value in records[0].items() if key != "size"}
    for record in (without, without | {"size": "big"}, without | {"size": [1, 2]}):
        assert "'size'" in refusal(port, {"dataframe_records": [record]})
    for table in (rows.drop(columns="size"), rows.assign(size="big"), rows.rename(columns={"key": "size"})):
        assert "'size'" in refusal(port, table.to_csv(index=False).encode(), "text/csv")
    assert "row 60" in refusal(port, rows.to_csv(index=False).encode() + b"k,1\n", "text/csv")
    assert "empty" in refusal(port, b"", "text/csv")

    with socket.create_connection(("127.0.0.1", port)) as stalled:  # a client that never finishes cannot hold it up
        stalled.sendall(b"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")
        assert http(port, "/ping")[0] == 200
        server.popen.send_signal(signal.SIGTERM)
        assert server.finish(143) == {"status": "stopped", "exit_code": 143}
    assert "error" not in server.log.lower()


@pytest.mark.parametrize(
    ("workers", "number", "started"),
    [(1, signal.SIGINT, True), (2, signal.SIGTERM, True), (2, signal.SIGINT, True), (2, signal.SIGINT, False)],
)
def test_a_server_that_is_stopped_prints_no_error(processes, workers, number, started):
    """The signal goes to the whole process group, as a terminal's and systemd's do."""
    model, port = ROOT / "tests" / "fixtures" / "format-1" / "lda", free_port()
    server = processes.job("serve", model, "--port", port, "--workers", workers, start_new_session=True)
    wait_until(lambda: listening(port) and (workers == 1 or len(server.family()) > workers + 1), server)
    assert not started or http(port, "/ping")[0] == 200
    os.killpg(server.popen.pid, number)
    assert server.finish(128 + number)["status"] == "stopped"
    assert not re.search("error|warning|ended", server.log, re.IGNORECASE)


def test_a_port_in_use_is_named(cli):
    model = ROOT / "tests" / "fixtures" / "format-1" / "lda"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in cli("serve", model, "--port", taken.getsockname()[1], code=2).error
