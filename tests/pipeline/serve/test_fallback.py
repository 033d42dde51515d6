"""A column that one version drops and another takes back."""

import json
import time

import pytest

from pipeline.config.schema import Config
from pipeline.serve.bodies import JSON
from pipeline.serve.fallback import Usage, still_needed
from pipeline.serve.following import Follower
from pipeline.serve.refusals import Refusal
from pipeline.serve.served import Served
from pipeline.track.store import Store
from tests.pipeline.serve.servers import connect, exchange, metrics, start
from tests.processes import PATIENCE, wait_until
from tests.samples import frame_of, noisy, write

ROW = {f"x{at}": 1.5 for at in range(5)}


def body(*without, **changed):
    return json.dumps({"dataframe_records": [{key: ROW[key] for key in ROW if key not in without} | changed]}).encode()


class Server:
    """Takes what a follower tells a server."""

    def __init__(self, served):
        self.served, self.held_back = served, None

    def switch(self, served):
        self.served = served

    def hold_back(self, version):
        self.held_back = version

    def version_for(self, request):
        return self.served.answer(request, JSON, 1 << 20, 1).by.version


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_each_caller_gets_the_newest_version_whose_columns_it_sends(train, tracking, name, tmp_path):
    frame = frame_of(X := noisy(300)[0], X.sum(axis=1) > 0)
    data = write(frame, tmp_path / "a.parquet")
    for dropped in ("[x0,x1]", "[x1]", "[x4]"):
        train(data, "model.type=lda", f"preprocess.drop={dropped}")
    train(write(frame.assign(x4=(frame["x4"] > 0).astype(str)), tmp_path / "b.parquet"), "model.type=lda")
    tracking.set_registered_model_alias(name, "champion", "1")
    follower = Follower(Store(Config().mlflow), name, "@champion")
    server, versions = Server(follower.served), [follower.served]

    with follower.following(0.01, server):
        for version in "23":
            tracking.set_registered_model_alias(name, "champion", version)
            eventually(lambda version=version: follower.served.version == version)
            versions.insert(0, follower.served)
            assert (server.version_for(body()), server.held_back) == (version, None)
        requests = (body("x4"), body("x1"), body(x1=None), body("x0", "x1"))
        assert list(map(server.version_for, requests)) == ["3", "2", "3", "1"]
        with pytest.raises(Refusal, match="'x1'"):
            server.version_for(body(x1="n/a, sorry"))
        eventually(lambda: server.held_back == "3")
        with pytest.raises(Refusal, match="'x2' is missing"):
            server.version_for(body("x2"))
        tracking.set_registered_model_alias(name, "champion", "4")  # it would misread the numbers in x4
        eventually(lambda: server.held_back == "4")
        assert server.version_for(body()) == "3"

    def kept(older, new):
        return [each.version for each in still_needed(older, new, usage)]

    third, second, first = versions
    usage, older = Usage(tmp_path), [second, Served(second.model, "between"), first]
    assert (kept(older, third), kept([second], first)) == (["2", "1"], [])
    usage.note("between")
    assert kept(older, third) == ["2", "between", "1"]


def test_workers_fall_back_and_the_server_says_so(train, tracking, processes, name, tmp_path):
    data = write(frame_of(X := noisy(300)[0], X.sum(axis=1) > 0), tmp_path / "a.parquet")
    for dropped in ("[x1]", "[]"):
        train(data, "model.type=lda", f"preprocess.drop={dropped}")
    tracking.set_registered_model_alias(name, "champion", "1")
    server, port = start(processes, f"models:/{name}@champion", "--reload", 0.1, "--workers", 2)

    def answered(request):
        with connect(port) as connection:
            return exchange(connection, request)[:2]

    tracking.set_registered_model_alias(name, "champion", "2")
    wait_until(lambda: metrics(port).get(("svm_model_workers", "2")) == 2, server)
    assert {answered(body()) for _ in range(10)} == {(200, "2")}
    assert "still serving" not in server.log
    assert {answered(body("x1")) for _ in range(10)} == {(200, "1")}
    server.wait_for_log("still serving version 1")
    wait_until(lambda: metrics(port).get(("svm_model_held_back", "2")) == 1, server)
