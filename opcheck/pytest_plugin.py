"""pytest's entry point. Every session loads it, so it holds only the options; `--opcheck` loads the rest."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("opcheck", "operator specs as tests").addoption
    add("--opcheck", action="store_true", help="Collect opcheck's spec files as tests.")
    add("--opcheck-backend", action="append", default=[], metavar="B", help="Repeatable. Default: cpu.")
    add("--opcheck-backend-option", action="append", default=[], metavar="KEY=VALUE", help="Repeatable.")
    add("--opcheck-level", choices=("smoke", "standard", "full"), default="standard")
    add("--opcheck-seed", type=int, default=0, metavar="N")
    add(
        "--opcheck-tolerance",
        choices=("opcheck", "torch", "torch_npu", "ascend", "msprobe"),
        default="opcheck",
    )
    add("--opcheck-strict", action="store_true", help="Also fail on imprecise, unsupported and fallback.")
    add("--opcheck-fail-on", action="append", default=[], metavar="REGION,...", help="Default: all regions.")
    add("--opcheck-known", metavar="FILE", help="Known issues, which become expected failures.")
    add("--opcheck-module", action="append", default=[], metavar="NAME", help="Let specs call into it.")
    add("--opcheck-timeout", type=float, metavar="SECONDS", help="For one call.")
    parser.addini("opcheck_files", "Globs of the files that are specs.", "args", ["*.yaml", "*.yml"])


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("opcheck"):
        from opcheck.pytest_items import SpecCollector

        config.addinivalue_line("markers", "opcheck: one spec in one dtype on one backend")
        config.pluginmanager.register(SpecCollector(config), "opcheck-specs")
