"""The best SVM on a limited number of vectors, in time that follows the rows."""
