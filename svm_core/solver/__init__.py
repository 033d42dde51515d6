"""The SMO core: one solver for one quadratic programme.

    maximise  p'b - b'Kb / 2   subject to  lower <= b <= upper  and, in each group of variables, sum(b) fixed

Each box has zero at one end. The gradient is G = p - Kb. A point is optimal when no variable that can rise has a
larger G than one of its group that can fall; the largest such difference is the KKT gap. `svm_core.problems` says
what p, the boxes and the sums are for each kind of SVM.
"""
