"""Random operators: the draw is read back from the answer, and then everything else is owed as usual."""
