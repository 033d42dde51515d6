"""Which rows are duplicates of each other, exactly or nearly, and the record by which a model knows its own."""
