"""A spec and a seed give an endless stream of cases. Nothing here knows an operator, or needs torch."""
