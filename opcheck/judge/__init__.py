"""Reference, bound and verdict. Knows no backend and no operator by name."""
