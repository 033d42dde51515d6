"""Keeps the credentials in URIs out of messages, logs and MLflow."""

import re
from typing import Any
from urllib.parse import unquote

_USER = re.compile(r"(?<=://)(?:[^\s/:@]*:(\S*)|([^\s/@]+))@")
_QUERY = re.compile(r"(?i)([?&;][\w.-]*(?:pass|pwd|secret|token|key|sig|credential)[\w.-]*=)([^&\s\"']+)")
_known: set[str] = set()


def remember(uri: str) -> None:
    """Hide this URI's secrets from now on, even where a library prints them apart from it."""
    found = [match[1] or match[2] or "" for match in _USER.finditer(uri)] + [match[2] for match in _QUERY.finditer(uri)]
    # A secret that is a plain word, such as "mlflow", would blank that word everywhere and so give itself away.
    _known.update(
        form for secret in found if len(secret) >= 6 and not secret.isalpha() for form in (secret, unquote(secret))
    )


def redact(text: str) -> str:
    text = _QUERY.sub(r"\1***", _USER.sub("***@", text))
    for secret in _known:
        text = text.replace(secret, "***")
    return text


def redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: redacted(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(each) for each in value]
    return redact(value) if isinstance(value, str) else value
