"""The Laplacian kernel by random binning: an SVM whose cost is linear in the rows, and whose model holds none."""
