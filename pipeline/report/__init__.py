"""Report: the sentences, tables and pictures that a person reads."""
