"""The processes that do the work, and the journal of their results."""
