"""Faults of the data that only show while solving, and those of a GPU."""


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


class InfeasibleNuError(UnsolvableError):
    """Each class of a pair must supply nu / 2 of the weight."""

    def __init__(self, nu: float, most: float) -> None:
        super().__init__(nu, most)
        self.nu, self.most = nu, most

    def __str__(self) -> str:
        return (
            f"the specified nu is infeasible: nu={self.nu:g} is over {self.most:.4g}, which is twice the share of "
            "the rarer class in a pair. Lower nu, or set class_weight to balanced"
        )


class KernelOverflowError(UnsolvableError):
    """Kernel values do not fit in a float64."""


class CannotBinError(UnsolvableError):
    """The binned kernel cannot take these rows or settings, or would pass its limit on cuts or cells."""


class NoDeviceError(RuntimeError, ValueError):
    """A GPU was asked for, and this process cannot use one."""


class DeviceFaultError(RuntimeError):
    """The GPU has failed, or its results are wrong."""
