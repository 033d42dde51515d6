"""The cascade SVM (Graf et al., 2004), with warm starts, bounded nodes and an exact stopping test."""
