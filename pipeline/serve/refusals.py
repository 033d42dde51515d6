"""Why a request gets no predictions."""


class Refusal(Exception):
    """`code` is one of MLflow's error codes."""

    def __init__(self, message: str, status: int = 400, code: str = "BAD_REQUEST") -> None:
        super().__init__(message)
        self.status, self.code = status, code


def too_large(what: str, most_bytes: int) -> Refusal:
    limit = f"the limit of {most_bytes / 2**20:g} MiB (--max-request-mb)"
    return Refusal(f"{what} is over {limit}: send fewer rows at a time", 413, "REQUEST_LIMIT_EXCEEDED")
