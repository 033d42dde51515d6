"""Reading a time from text, the same way in filters, partition keys, `data.time` and requests to a model."""

import re
from datetime import datetime

_DAY = r"\d{4}-\d\d-\d\d|\d{8}|\d{4}-W\d\d(?:-\d)?|\d{4}W\d\d\d?"
_CLOCK = r"\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?|\d{4}(?:\d\d(?:[.,]\d+)?)?"
_OFFSET = r"Z|[+-]\d\d(?::?[0-5]\d)?|[+-]\d\d:[0-5]\d:[0-5]\d"
_FORMS = [
    re.compile(form, re.ASCII | re.IGNORECASE)
    for form in (
        rf"(?P<day>{_DAY})",
        rf"(?P<day>{_DAY})[T _](?P<clock>{_CLOCK})(?: ?(?P<offset>{_OFFSET}))?",
        # An hour alone. It takes no offset in digits, because T12-05 may well mean five past twelve.
        rf"(?P<day>{_DAY})[T _-](?P<clock>\d\d)(?P<offset>Z)?",
        # No separator. Ten or thirteen digits are left out: they may be seconds or milliseconds since 1970.
        rf"(?P<day>\d{{8}})(?P<clock>\d{{4}}|\d{{6}}(?:\.\d+)?)(?P<offset>{_OFFSET})?",
    )
]
YEAR_MONTH = r"(?:19|20)[0-9][0-9]-(?:0[1-9]|1[0-2])"  # other centuries are more likely codes
_YEAR_MONTH = re.compile(YEAR_MONTH)


def read_time(text: str) -> datetime:
    """A cell of a feature: as `read_timestamp`, but a month alone, such as 2025-03, means its start."""
    return read_timestamp(f"{text}-01" if _YEAR_MONTH.fullmatch(text) else text)


def read_timestamp(text: str) -> datetime:
    """The time that ISO 8601 text names, with its offset if it has one. Any other text raises ValueError.

    The parts are found here, because `datetime.fromisoformat` takes any character after the day for a separator: it
    reads 20250301123045Z as 23:04, and 2025-03-01+01:00 as one o'clock.
    """
    for form in _FORMS:
        if found := form.fullmatch(text):
            parts = found.groupdict()
            clock, offset = parts.get("clock") or "00", parts.get("offset") or ""
            try:
                return datetime.fromisoformat(f"{parts['day']}T{clock}{offset}".upper())
            except ValueError:
                break
    raise ValueError(f"{text!r:.100} is not a time in ISO form, such as 2013-12-31 or 2013-12-31T23:00:00Z")
