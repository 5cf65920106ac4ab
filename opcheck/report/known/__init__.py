"""Known issues: their file, the matching of findings to it, and drafts of it."""

from opcheck.report.known.matching import KnownIssues, Leftover

__all__ = ["KnownIssues", "Leftover"]
