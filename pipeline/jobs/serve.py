"""`serve`: MLflow's own scoring server, in this process."""

import logging
import socket

import uvicorn

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.jobs.models import model_folder, read_model
from pipeline.track.scoring import scoring_app

log = logging.getLogger(__name__)


def serve(model_uri: str, host: str, port: int, config: Config) -> None:
    with model_folder(model_uri, config.mlflow) as folder:
        app = scoring_app(read_model(folder, model_uri))
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info("serving %s at http://%s:%d/invocations", model_uri, host, listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=3)).run([listener])
