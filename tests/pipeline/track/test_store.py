"""Opening a store: new, half-made, read-only, refusing, or with its registry elsewhere."""

import datetime
import ipaddress
import json
import os
import re
import shutil
import signal
import sqlite3
import ssl
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mlflow import MlflowClient

from pipeline.config.schema import Mlflow
from pipeline.errors import ConfigError, UnavailableError
from pipeline.track.experiment import Experiment, require_usable_registry
from pipeline.track.globals import borrowed_mlflow
from pipeline.track.registry import Registry
from pipeline.track.store import Store
from tests.ports import free_port
from tests.processes import listening, wait_until
from tests.samples import ROOT, frame_of, noisy, write

slow = pytest.mark.slow
OPEN = """
from pipeline.config.schema import Mlflow
from pipeline.errors import JobError
from pipeline.track.registry import Registry
from pipeline.track.store import Store
try:
    Store(Mlflow(tracking_uri="sqlite:///store/mlflow.db"))
except JobError as error:
    print(error, file=sys.stderr)
    sys.exit(error.exit_code)
"""
PLUGIN = """
def runs(store_uri, artifact_uri):
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    return SqlAlchemyStore("{uri}", "{files}")
def models(store_uri):
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
    return SqlAlchemyStore("{uri}")
"""
SIGNAL_AT = """
import signal, sys, sqlalchemy
@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def interrupt(connection, cursor, statement, *_):
    if "CREATE TABLE {table}" in statement:
        signal.raise_signal({number})
"""


@pytest.fixture(autouse=True)
def own_globals():
    with borrowed_mlflow:
        yield


@pytest.fixture
def rows(tmp_path):
    return write(frame_of(*noisy(200)), tmp_path / "rows.parquet")


def store_at(database):
    return Store(Mlflow(tracking_uri=f"sqlite:///{database}"))


@contextmanager
def serving(answer, tls=None):
    """`answer(method)` gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self.command)
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_DELETE = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (401, {"message": "bad token"}, ConfigError),
        (401, {"error_code": "UNAUTHENTICATED", "message": "the session timed out"}, ConfigError),
        (403, {"error": "forbidden"}, ConfigError),
        (403, {"error_code": "GATEWAY_SAYS_NO", "message": "connection not allowed"}, ConfigError),
        (403, "<p>Connection refused by policy</p>", ConfigError),
        (404, {"detail": "Not Found"}, ConfigError),
        (200, "<p>Sign in to secure your connection</p>", ConfigError),
        (408, {"message": "slow"}, UnavailableError),
        (429, {"message": "later"}, UnavailableError),
        (429, {"error_code": "PERMISSION_DENIED", "message": "over quota"}, UnavailableError),
        (429, {"error_code": "RESOURCE_DOES_NOT_EXIST"}, UnavailableError),
        (429, "<p>status code 403</p>", UnavailableError),
        (500, {"message": "oops"}, UnavailableError),
        (503, {"message": "down"}, UnavailableError),
        (522, "no origin", UnavailableError),
    ],
)
def test_only_an_answer_that_can_pass_is_worth_a_retry(status, body, kind):
    with serving(lambda _: (status, body)) as uri, pytest.raises(kind, match=uri):
        Store(Mlflow(tracking_uri=uri, timeout=0.01))


def test_the_status_of_the_request_that_failed_decides_and_not_that_of_another():
    with serving(lambda method: (200, {}) if method == "GET" else (401, {"message": "who are you?"})) as uri:
        store = Store(Mlflow(tracking_uri=uri))
        with pytest.raises(ConfigError, match="who are you"):
            store.once(lambda: store.client.create_experiment("new"))


def test_an_untrusted_certificate_is_a_fault_of_the_config_until_it_is_trusted(tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "server.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(file)
    with serving(lambda _: (200, {}), tls) as uri:
        with pytest.raises(ConfigError, match=r"not trusted .*self.signed.*MLFLOW_TRACKING_SERVER_CERT_PATH"):
            Store(Mlflow(tracking_uri=uri))
        monkeypatch.setenv("MLFLOW_TRACKING_SERVER_CERT_PATH", str(file))
        Store(Mlflow(tracking_uri=uri))


def test_models_go_to_the_registry_that_the_environment_names(
    train, cli, tracking, name, rows, home, tmp_path, monkeypatch
):
    uri = f"sqlite:///{shutil.copy(home / 'mlflow.db', tmp_path / 'registry.db')}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    assert train(rows, "model.type=lda").result["promoted"]
    assert int(MlflowClient(uri, uri).get_model_version_by_alias(name, "champion").version) == 1
    assert not tracking.search_registered_models(f"name = '{name}'")
    cli("predict", f"models:/{name}@champion", rows, tmp_path / "scores.parquet")


@slow
def test_a_registry_server_takes_its_own_stores_files_and_those_in_an_object_store(
    train, tracking, name, rows, home, tmp_path, processes, monkeypatch
):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    served = f"sqlite:///{shutil.copy(home / 'mlflow.db', tmp_path / 'served.db')}"
    where = ("--host", "127.0.0.1", "--port", port := free_port(), "--workers", 1, "--backend-store-uri", served)
    server = processes.start(sys.executable, "-m", "mlflow", "server", *where)
    wait_until(lambda: listening(port), server)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"http://127.0.0.1:{port}")
    assert train(rows, "model.type=lda", f"mlflow.tracking_uri={served}").result["promoted"]

    store = Store(Mlflow(experiment=name, artifact_location="s3://bucket/files"))
    run = store.client.create_run(experiment := Experiment(store).id).info.run_id
    model = store.client.create_logged_model(experiment, "model", run)
    version = str(Registry(store, name).register(run, model.model_id, "", {}))
    assert store.client.get_model_version_download_uri(name, version) == model.artifact_location


def test_a_registry_server_for_local_files_is_refused_before_the_fit(train, rows, monkeypatch):
    with serving(lambda _: (200, {})) as uri:
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
        assert "cannot register another store's files" in train(rows, command="check", code=2).error


@pytest.mark.parametrize("uri", ["postgress://host/runs", "sqlite://", "sqlite://two-slashes.db"])
def test_a_uri_that_mlflow_cannot_open_is_named_by_its_setting(monkeypatch, uri):
    with pytest.raises(ConfigError, match=r"mlflow\.tracking_uri must"):
        Store(Mlflow(tracking_uri=uri))
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    with pytest.raises(ConfigError, match="MLFLOW_REGISTRY_URI must"):
        Store(Mlflow())


def test_a_plugins_scheme_is_accepted_and_the_plugin_chooses_where_files_go(processes, new_store, rows, tmp_path):
    (installed := tmp_path / "vault-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: vault\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(
        "[mlflow.tracking_store]\nvault = vault:runs\n[mlflow.model_registry_store]\nshelf = vault:models\n"
    )
    (tmp_path / "vault.py").write_text(PLUGIN.format(uri=new_store(tmp_path / "vault.db"), files=tmp_path / "chosen"))
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT}", "MLFLOW_REGISTRY_URI": "shelf://team"}
    settings = (f"data.train={rows}", "model.type=lda", "mlflow.tracking_uri=vault:eu:team/runs")
    result = processes.job("train", *settings, env=environment).finish()
    assert result["promoted"]
    assert result["report"].startswith(str(tmp_path / "chosen"))


def test_only_mlflows_documented_modules_are_imported():
    documented = {"", ".artifacts", ".entities", ".exceptions", ".models", ".pyfunc", ".types.schema"}
    source = "".join(path.read_text() for path in (ROOT / "pipeline").rglob("*.py"))
    assert set(re.findall(r"(?m)^ *(?:from|import) mlflow([\w.]*)", source)) <= documented


def test_databricks_rules_are_known_before_the_fit():
    with pytest.raises(ConfigError, match="no aliases"):
        require_usable_registry("databricks://profile", "churn")
    with pytest.raises(ConfigError, match=r"CATALOG\.SCHEMA\.MODEL"):
        require_usable_registry("databricks-uc", "churn")
    require_usable_registry("databricks-uc", "main.sales.churn")


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        pytest.param(SIGNAL_AT.format(table="_alembic_tmp_", number=9), -signal.SIGKILL, id="kill"),
        pytest.param(SIGNAL_AT.format(table="registered_models", number=2), -signal.SIGINT, id="ctrl-c", marks=slow),
        pytest.param(
            "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))",
            2,
            id="no room",
            marks=slow,
        ),
    ],
)
def test_an_interrupted_creation_leaves_no_store(fault, code, processes, tmp_path):
    process, database = processes.start(sys.executable, "-B", "-c", fault + OPEN), tmp_path / "store" / "mlflow.db"
    assert process.popen.wait() == code, process.log
    assert code != 2 or "cannot write the MLflow store" in process.log
    assert not database.exists()
    assert (store := store_at(database)).client.get_experiment(Experiment(store).id).name == "svm-pipeline"
    assert not list(database.parent.glob(".*.building"))


@slow
def test_a_store_that_was_half_made_in_place_says_what_to_do(processes, tmp_path):
    in_place = "import mlflow; mlflow.MlflowClient('sqlite:///mlflow.db')"
    processes.start(sys.executable, "-c", SIGNAL_AT.format(table="_alembic_tmp_", number=9) + in_place).popen.wait()
    with pytest.raises(ConfigError, match=r"half-made.*delete that file"):
        store_at(tmp_path / "mlflow.db")
    (tmp_path / "mlflow.db").unlink()
    store_at(tmp_path / "mlflow.db")


def test_a_store_that_holds_something_is_never_called_half_made(tracking, home, tmp_path):
    with closing(sqlite3.connect(database := shutil.copy(home / "mlflow.db", tmp_path))) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'unknown'")
    with pytest.raises(ConfigError, match="mlflow db upgrade"):
        store_at(database)


def test_a_damaged_store_is_called_so(tmp_path):
    (database := tmp_path / "mlflow.db").write_text("not a database\n" * 100)
    with pytest.raises(ConfigError, match=r"is damaged .* backup"):
        store_at(database)


@slow
def test_predict_needs_no_right_to_write_to_the_store_or_the_home(
    cli, processes, new_store, rows, tmp_path, monkeypatch
):
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)  # root would write anyway
    if as_user and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be bound by permissions")
    frozen = tmp_path / "frozen"
    new_store(frozen / "state" / "mlflow.db")
    monkeypatch.setenv("SVM_PIPELINE_HOME", str(frozen / "state"))
    cli("train", f"data.train={rows}", "model.type=lda")
    environment = os.environ | {"HOME": str(frozen), "XDG_CACHE_HOME": str(frozen / "cache")}

    def command(*arguments):
        return processes.start(*as_user, sys.executable, "-m", "pipeline", *arguments, "--json", env=environment)

    subprocess.run(["chmod", "-R", "a-w", frozen], check=True)
    try:
        command("predict", "models:/svm-pipeline@champion", rows, tmp_path / "scores.parquet").finish()
        assert "read-only" in command("rollback", "svm-pipeline").finish(2)["error"]
    finally:
        subprocess.run(["chmod", "-R", "u+w", frozen], check=True)
    assert len(pd.read_parquet(tmp_path / "scores.parquet")) == 200


def test_check_leaves_no_run_model_or_file(train, tracking, name, rows, tmp_path):
    train(rows, f"mlflow.artifact_location={tmp_path / 'files'}", command="check")
    experiment = [tracking.get_experiment_by_name(name).experiment_id]
    assert not [*tracking.search_runs(experiment), *tracking.search_logged_models(experiment)]
    assert not list((tmp_path / "files").rglob("probe"))


@pytest.mark.parametrize(("forbidden", "code"), [("DELETE", 0), ("PUT", 2)])
def test_check_needs_the_right_to_write_artifacts_but_not_to_delete_them(train, rows, forbidden, code):
    with serving(lambda method: (403 if method == forbidden else 200, {})) as uri:
        train(rows, f"mlflow.artifact_location={uri}/api/2.0/mlflow-artifacts/artifacts/1", command="check", code=code)
