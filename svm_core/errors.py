"""Faults of the data that only show while solving."""


class UnsolvableError(ValueError):
    """The problem, as posed on these rows, has no solution that can be computed."""


class NotSeparableError(UnsolvableError):
    """A hard margin was asked for, and the classes overlap."""

    def __init__(self, margin_bound: float) -> None:
        super().__init__(margin_bound)
        self.margin_bound = margin_bound

    def __str__(self) -> str:
        return (
            "the classes cannot be separated with a hard margin (C=inf): no margin wider than "
            f"{self.margin_bound:.2g} exists under this kernel. Use a finite C, such as C=1"
        )


class KernelOverflowError(UnsolvableError):
    """Kernel values do not fit in a float64."""
