"""The passes over a job's rows that tie its columns, duplicates, split and preprocessor together."""
