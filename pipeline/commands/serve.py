"""`serve`: a model behind MLflow's scoring protocol."""

import logging
import math
import re
import socket
from contextlib import nullcontext

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.serve.app import App
from pipeline.serve.served import Served
from pipeline.serve.workers import Workers
from pipeline.track.models import REGISTERED, open_named
from svm_core.threads import usable_cores

log = logging.getLogger(__name__)


def serve(
    model_uri: str,
    host: str,
    port: int,
    config: Config,
    reload: float | None = None,
    workers: int = 1,
    max_request_mb: float = 128,
) -> None:
    for flag, value in (("--reload", reload), ("--workers", workers), ("--max-request-mb", max_request_mb)):
        if value is not None and not 0 < value < math.inf:
            raise ConfigError(f"{flag} must be a positive number, not {value}")
    if config.cluster.device != "cpu":
        log.warning("cluster.device has no effect here: serve answers on the CPU")
    registered = REGISTERED.fullmatch(model_uri)
    if reload and (not registered or re.fullmatch(r"/\d+", registered["selector"])):
        raise ConfigError(f"--reload follows an alias, such as models:/NAME@champion, and {model_uri} has none")
    follower = None
    if registered:
        from pipeline.serve.following import Follower
        from pipeline.track.store import Store

        follower = Follower(Store(config.mlflow), registered["name"], registered["selector"])

    served = follower.served if follower else _unregistered(model_uri, config)
    most_bytes, threads = int(max_request_mb * 2**20), max(1, usable_cores() // workers)
    server = App(served, most_bytes, threads) if workers == 1 else Workers(served, most_bytes, threads, workers)
    del served  # or the first model would stay in memory beside its successors
    following = follower.following(reload, server) if follower and reload else nullcontext()
    with _listen(host, port) as listener, following:
        log.info("serving %s at http://%s:%d/invocations", model_uri, host, listener.getsockname()[1])
        server.run(listener)


def _unregistered(uri: str, config: Config) -> Served:
    named = open_named(uri, config)
    return Served(named.model, named.version).tried()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
