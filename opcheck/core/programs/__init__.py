"""A few calls in a row, as data. A case's `function` is then the program's source, in place of a name."""
