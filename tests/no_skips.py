"""`pytest -p no_skips` turns each skip into a failure, so that a missing tool cannot pass for a green run.

A test whose subject only some releases of a dependency have is marked `may_skip`.
"""

import pytest


def _refuse(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        path, line, reason = report.longrepr
        report.outcome, report.longrepr = (
            "failed",
            f"{path}:{line}: {reason}, but no test may skip in this run",
        )
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refuse((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("may_skip") else _refuse(report)
