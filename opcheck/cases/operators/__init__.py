"""From a dotted name to the function that it stands for."""
