"""The linear SVM on wide, sparse rows, in time that follows their non-zeros."""
