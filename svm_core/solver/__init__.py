"""The SMO core: one solver for one quadratic programme.

    maximise  p'b - b'Kb / 2   subject to  sum(b) fixed  and  lower <= b <= upper

For a classifier, b = y * alpha and p = y. The gradient is G = p - Kb. A point is optimal when no variable
that can rise has a larger G than one that can fall; the largest such difference is the KKT gap.
"""
