"""Tells an outage of MLflow, which is worth a retry, from a refusal, which is not."""

import re

from mlflow.exceptions import RestException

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


def as_job_error(error: Exception, store: str) -> JobError | None:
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
    if _passes(error, text):
        return UnavailableError(f"cannot reach {store}: {brief(error)}")
    return ConfigError(f"{store} refused: {brief(error).removeprefix('INTERNAL_ERROR: ')}")


def _passes(error: Exception, text: str) -> bool:
    """Whether a later try may succeed.

    MLflow's client itself retries the statuses that pass (408, 429, 5xx), and then reports them as text. So its
    `RestException` stands for a refusal, even where a proxy's body makes it say INTERNAL_ERROR.
    """
    code = getattr(error, "error_code", "")
    if isinstance(error, RestException):
        return code == "TEMPORARILY_UNAVAILABLE"
    if code in ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST"):
        return False
    return not _LASTING.search(text) and bool(_OUTAGE.search(text))
