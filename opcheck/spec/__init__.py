"""YAML -> validated Spec. Never imports torch."""
