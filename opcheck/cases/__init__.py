"""Spec -> cases (without torch), and case + seed -> tensors."""
