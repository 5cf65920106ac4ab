"""Properties that take many calls: the draws of random operators, determinism and batch invariance."""
