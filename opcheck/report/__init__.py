"""The report: its model, JSON, diff, known issues and renderers. Never imports torch."""
