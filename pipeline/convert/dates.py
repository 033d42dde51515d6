"""Finds how a column writes its dates, and reads them. Read as text, they would become categories."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_DAYS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "/."),
    *(f"{order.format(mark)}{mark}{year}" for mark in "/.-" for order in ("%d{}%m", "%m{}%d") for year in ("%Y", "%y")),
    *(f"%d{mark}{month}{mark}{year}" for mark in " -" for month in ("%b", "%B") for year in ("%Y", "%y")),
    "%b %d, %Y",
    "%B %d, %Y",
]
# Two-digit years with dots are left out: 1.2.10 is more often a version.
_FORMS = [
    "ISO8601",
    *(
        day + time
        for day in _DAYS
        if not day.endswith(".%y")
        for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    ),
]
DATE_LIKE = r"^(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}|\w{3,9} \d\d?, \d{4})([T ].*)?$"
OFFSET = r"[T ][\d:.,]+ ?(Z|[-+]\d\d(:?\d\d)?)$"


def allowed_forms(day_first: bool | None) -> list[str]:
    """The ways to write a date that agree with `--day-first` or `--month-first`."""
    if day_first is None:
        return _FORMS
    ruled_out = ("%m",) if day_first else ("%d/%m", "%d.%m", "%d-%m")
    return [form for form in _FORMS if not form.startswith(ruled_out)]


def parse(values: Any, form: str) -> Any:
    """Reads text as timestamps. Those with an offset are given in UTC."""
    times = pd.to_datetime(values.to_pandas(), format=form, utc=True).dt.tz_localize(None)
    return pa.array(times).cast(pa.timestamp("us"), safe=False)


def fitting(values: Any, forms: list[str]) -> list[str]:
    """Those of `forms` in which every value is a date."""
    if not forms or not pc.all(pc.match_substring_regex(values, DATE_LIKE), min_count=0).as_py():
        return []
    distinct, found = pc.unique(values.drop_null()), []
    for form in forms:
        try:
            parse(distinct, form)
        except ValueError:
            continue
        found.append(form)
    return found


def day_is_unclear(forms: list[str]) -> bool:
    return len({form[:2] for form in forms} & {"%d", "%m"}) == 2
