"""Tells an outage of MLflow and its rate limit, which are worth a retry, from a refusal, which is not."""

import re
import traceback

import requests

from pipeline.errors import ConfigError, JobError, UnavailableError, brief, full_disk

_LIBRARIES = ("mlflow", "sqlalchemy", "sqlite3", "requests", "urllib3", "botocore", "boto3", "alembic")
_REFUSALS = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST", "UNAUTHENTICATED", "PERMISSION_DENIED")
# MLflow passes on most errors only as text.
_UNTRUSTED = re.compile(r"certificate[ _]verify[ _]failed[^\"')]*", re.IGNORECASE)
_THROTTLED = re.compile(
    r"(too many|code:?) 429\b|\b429 Client Error|REQUEST_LIMIT_EXCEEDED|RESOURCE_EXHAUSTED"
    r"|An error occurred \((429|SlowDown|TooManyRequests\w*|Throttling\w*)\)"  # boto3's words, for S3
)
_LASTING = re.compile(
    r"(error code|status code:?) 4(?!08|29)\d\d|\b4(?!08|29)\d\d Client Error|not in a valid JSON format"
    r"|WRONG_VERSION_NUMBER|ALERT_(CERTIFICATE_\w+|BAD_CERTIFICATE|UNKNOWN_CA)"
    r"|readonly|unable to open database file|disk I/O error|no such (table|column)|password authentication failed"
    r'|(database|role) "[^"]*" does not exist|no pg_hba.conf entry|Access denied for user|Unknown database'
)
_OUTAGE = re.compile(
    r"Max retries|timeout|timed out|Connection|too many \d+ error|code (408|5\d\d)|OperationalError"
    r"|database is locked|TEMPORARILY_UNAVAILABLE|INTERNAL_ERROR|Could not connect|Server Error|ServiceUnavailable",
    re.IGNORECASE,
)


class ThrottledError(UnavailableError):
    """MLflow has answered "too many requests" for as long as we may wait."""


def as_job_error(error: Exception, store: str) -> JobError | None:
    """Our error for one that a call to MLflow raised, or None if it is no store's doing."""
    if is_throttled(error):
        return ThrottledError(f"{store} takes no more requests for now (HTTP 429): {brief(error)}")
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
    if _is_temporary(error, text):
        return UnavailableError(f"cannot reach {store}: {brief(error)}")
    return ConfigError(f"{store} refused: {brief(error).removeprefix('INTERNAL_ERROR: ')}")


def is_throttled(error: Exception) -> bool:
    """Whether the server answered 429, "too many requests". The status decides, whatever the body says."""
    if isinstance(error, JobError):
        return False
    if (response := _response_of(error)) is not None:
        return response.status_code == 429
    statuses = (getattr(error, name, None) for name in ("status_code", "code"))  # as Azure's and Google's clients have
    return 429 in statuses or bool(_THROTTLED.search(f"{getattr(error, 'error_code', '')} {error}"))


def retry_after(error: BaseException) -> float:
    """The seconds that the server asked us to wait, or 0."""
    response = _response_of(error)
    seconds = "" if response is None else response.headers.get("Retry-After", "").strip()
    return float(seconds) if seconds.isdecimal() else 0.0


def _response_of(error: BaseException) -> requests.Response | None:
    """The HTTP response that the error is about.

    MLflow has no public way to it. If the body is JSON, its error keeps that body alone, without the status or the
    Retry-After header. So a gateway's 429 with the code RESOURCE_DOES_NOT_EXIST would be taken for "no champion".
    The function that raised the error still has the response among its variables, where it is found by its type.
    Should that change, the callers fall back on the error's code and text, and the tests of rate limits fail.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    places = [getattr(error, "response", None), *(frames[-1].f_locals.values() if frames else ())]
    return next((each for each in places if isinstance(each, requests.Response) and not each.ok), None)


def _is_temporary(error: Exception, text: str) -> bool:
    """Whether a later try may succeed."""
    if getattr(error, "error_code", "") in _REFUSALS or _LASTING.search(text):
        return False
    response = _response_of(error)
    if response is not None and response.status_code < 500:
        return response.status_code == 408
    return bool(_OUTAGE.search(text))
