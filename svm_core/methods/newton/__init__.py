"""The linear SVM in the primal, in passes over the rows."""
