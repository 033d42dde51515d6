"""Tells an outage of MLflow, which is worth a retry, from a refusal, which is not."""

import re
from collections.abc import Iterable

import requests
from mlflow import environment_variables as mlflow_settings
from mlflow.exceptions import RestException

from pipeline.data.storage import ANSWER_SECONDS
from pipeline.errors import ConfigError, JobError, UnavailableError, brief, full_disk

_LIBRARIES = ("mlflow", "sqlalchemy", "sqlite3", "requests", "urllib3", "botocore", "boto3", "alembic")
# MLflow passes on most errors only as text.
_UNTRUSTED = re.compile(r"certificate[ _]verify[ _]failed[^\"')]*", re.IGNORECASE)
_LASTING = re.compile(
    r"(error code|status code:?) 4(?!08|29)\d\d|\b4(?!08|29)\d\d Client Error|not in a valid JSON format"
    r"|WRONG_VERSION_NUMBER|ALERT_(CERTIFICATE_\w+|BAD_CERTIFICATE|UNKNOWN_CA)"
    r"|readonly|unable to open database file|disk I/O error|no such (table|column)|password authentication failed"
    r'|(database|role) "[^"]*" does not exist|no pg_hba.conf entry|Access denied for user|Unknown database'
)
_OUTAGE = re.compile(
    r"Max retries|timeout|timed out|Connection|too many \d+ error|code (408|429|5\d\d)|OperationalError"
    r"|database is locked|TEMPORARILY_UNAVAILABLE|INTERNAL_ERROR|Could not connect|Server Error|ServiceUnavailable",
    re.IGNORECASE,
)


def as_job_error(error: Exception, store: str, uris: Iterable[str]) -> JobError | None:
    """None for an error that is no store's doing."""
    if type(error).__module__.partition(".")[0] not in _LIBRARIES and not isinstance(error, OSError | ImportError):
        return None
    text = f"{type(error).__name__} {error}"
    if untrusted := _UNTRUSTED.search(text):
        return ConfigError(
            f"the certificate of {store} is not trusted ({untrusted[0].partition(' (')[0]}): "
            "renew it, or name its authority's file in MLFLOW_TRACKING_SERVER_CERT_PATH"
        )
    if full_disk(error):
        return ConfigError(f"a disk is full, in a call to {store}: {brief(error)}")
    if _passes(error, text, uris):
        return UnavailableError(f"cannot reach {store}: {brief(error)}")
    return ConfigError(f"{store} refused: {brief(error).removeprefix('INTERNAL_ERROR: ')}")


def _passes(error: Exception, text: str, uris: Iterable[str]) -> bool:
    """Whether a later try may succeed."""
    code = getattr(error, "error_code", "")
    if code in ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST", "UNAUTHENTICATED", "PERMISSION_DENIED"):
        return False
    if isinstance(error, RestException) and code == "INTERNAL_ERROR":
        return not _LASTING.search(text) and not any(_refuses(uri, error) for uri in uris)
    return not _LASTING.search(text) and bool(_OUTAGE.search(text))


def _refuses(uri: str, error: RestException) -> bool:
    """Whether a server turns us away. MLflow's error drops the status, so a 401 and a 503 look alike in it."""
    if not uri.startswith("http"):
        return False
    user, password = mlflow_settings.MLFLOW_TRACKING_USERNAME.get(), mlflow_settings.MLFLOW_TRACKING_PASSWORD.get()
    login, token = (user, password) if user and password else None, mlflow_settings.MLFLOW_TRACKING_TOKEN.get()
    authority = mlflow_settings.MLFLOW_TRACKING_SERVER_CERT_PATH.get()
    try:
        answer = requests.get(
            f"{uri.rstrip('/')}/api/2.0/mlflow/experiments/search?max_results=1",
            auth=login,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            cert=mlflow_settings.MLFLOW_TRACKING_CLIENT_CERT_PATH.get(),
            verify=authority or not mlflow_settings.MLFLOW_TRACKING_INSECURE_TLS.get(),
            timeout=ANSWER_SECONDS,
        )
        if answer.status_code in (401, 403) and not (login or token):
            # MLflow may have signed in by a file or a plugin, so this counts only if it got the same answer.
            return bool(answer.json() == error.json)
    except requests.RequestException:
        return False
    return 400 <= answer.status_code < 500 and answer.status_code not in (408, 429)
