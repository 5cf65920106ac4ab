"""Reports and diffs as one self-contained HTML file each.

A report's page carries its results as JSON and draws only what is in view, so it stays quick.
Its script writes text with `textContent` alone, and the page's policy lets no other script run.
"""

from opcheck.report.formats.page.render import diff_page, report_page, standard_page

__all__ = ["diff_page", "report_page", "standard_page"]
