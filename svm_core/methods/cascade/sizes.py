"""How large the cascade's leaves and root are by default. The number of workers takes no part."""

import numpy as np

NODE_BYTES = 128 << 20
LEAF_ROWS = 16_384
GPU_LEAF_ROWS = 62_500  # on an H100 a million rows of poker then took half as long
ROOT_ROWS, ROOT_SHARE = 65_536, 1 / 16  # on large data a larger root saves rounds, each of which scans the rows


def leaf_count(total: int, row_bytes: float, max_rows: int | None = None, device: str = "cpu") -> int:
    """Leaves are a little under a node, and enough to share out."""
    leaf = 0.95 * max(max_rows or min(_fitting_rows(row_bytes), LEAF_ROWS), 1024)
    if device != "cpu" and not max_rows:  # its products are so quick that fewer, larger solves pay
        leaf = min(0.95 * _fitting_rows(row_bytes), GPU_LEAF_ROWS)
    return max(int(np.ceil(total / leaf / 8)) * 8 if total > 8 * 1024 else total // 1024, 1)


def node_rows(total: int, row_bytes: float, device: str = "cpu") -> int:
    """The default of `cascade.max_rows`."""
    rows = int(np.clip(ROOT_SHARE * total, LEAF_ROWS, ROOT_ROWS)) if device == "cpu" else ROOT_ROWS
    return min(_fitting_rows(row_bytes), rows)


def _fitting_rows(row_bytes: float) -> int:
    return max(1024, int(NODE_BYTES // row_bytes))
