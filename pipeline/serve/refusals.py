"""Why a request gets no predictions."""


class Refusal(Exception):
    """An error for the caller, with its HTTP status. `code` is one of MLflow's error codes."""

    def __init__(self, message: str, status: int = 400, code: str = "BAD_REQUEST") -> None:
        super().__init__(message)
        self.status, self.code = status, code


class LacksAColumn(Refusal):
    """A version that does without that column could answer."""


def too_large(what: str, most_bytes: int) -> Refusal:
    limit = f"the limit of {most_bytes / 2**20:g} MiB (--max-request-mb)"
    return Refusal(f"{what} is over {limit}: send fewer rows at a time", 413, "REQUEST_LIMIT_EXCEEDED")


def require_few_cells(rows: int, columns: int, most_bytes: int) -> None:
    """Refuses a table with more cells than the limit has bytes, which no CSV within the limit could hold."""
    if rows * columns > most_bytes:
        raise too_large(f"a table of {rows} rows, at one byte a cell,", most_bytes)
