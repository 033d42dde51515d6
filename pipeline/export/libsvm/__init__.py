"""A model as the two text files that `svm-scale` and `svm-predict` read."""
