"""The command that runs one case again."""

from __future__ import annotations

import os

from opcheck.report import text
from opcheck.report.model import Environment, Result, Run, Search, Watch

#: With more earlier cases than this, the command runs all cases of their operators.
_MOST_EARLIER = 32


def rerun_command(result: Result, run: Run, environment: Environment | None = None) -> str:
    if run.command in ("onnx", "msprobe"):
        return text.shell_words(["opcheck", run.command, *run.arguments, "--no-config"])
    modules = _repeated("--module", run.modules)
    if run.command == "sweep":
        words = ["sweep", result.op, "--dtype", result.dtype, "--backend", result.backend, *modules]
        words += _repeated("--arg", run.arguments)
        words += ["--exhaustive"] if run.level == "full" else []
        saturates = (result.call or {}).get("traits", {}).get("saturates")
        words += [] if saturates is None else ["--saturate" if saturates else "--no-saturate"]
        words += ["--seed", str(run.seed)] if run.seed else []
    elif run.watch is not None and result.source is None:
        return _watch_again(result, run, run.watch)
    elif run.watch is not None:
        words = ["run", *_paths([str(result.source)]), "--backend", result.backend, *modules]
    elif run.search is not None:
        words = [*_again_after_a_search(result, run, run.search), "--backend", result.backend, *modules]
    else:
        # A file of kernels is refused unless each of its kernels has a spec.
        others = [call for call in result.history.earlier if not call.own] if result.history else []
        alone = result.source is not None and not result.backend.endswith(".py") and not others
        specs, suites = ([str(result.source)], []) if alone else (run.specs, run.suites)
        words = ["run", *_paths(specs)]
        words += [*_repeated("--suite", suites), *modules]
        words += _repeated("--op", list(dict.fromkeys([*(call.op for call in others), result.op])))
        if len(others) <= _MOST_EARLIER:
            words += _repeated("--case", [*(call.case for call in others), result.case])
        words += ["--backend", result.backend, *(["--jobs", "1"] if others else [])]
        words += ["--level", run.level, "--seed", str(run.seed)]
    words += ["--deterministic"] * run.deterministic + ["--batch-invariant"] * run.batch_invariant
    if run.tolerance != "opcheck":
        words += ["--tolerance", run.tolerance]
    for flag, overrides in (("--rtol", run.rtol), ("--atol", run.atol)):
        for dtype, value in overrides.items():
            words += [flag, repr(value) if dtype == "*" else f"{dtype}={value!r}"]
    for key, setting in run.backend_options.items():
        # An option that only the run's other backends take would be refused.
        takers = [info.name for info in environment.backends if key in info.options] if environment else []
        if result.backend in takers or not takers:
            words += ["--backend-option", f"{key}={setting}"]
    # It names all that matters, so no file of defaults may add to it.
    return " ".join([*_module_path(run), "opcheck", *map(text.shell_word, words), "--no-config"])


def _again_after_a_search(result: Result, run: Run, search: Search) -> list[str]:
    """Its saved spec; for a finding that has none, the search again, of its operator alone."""
    timeout = ["--timeout", f"{search.timeout:g}"] if result.status == "timeout" else []
    if result.source is None:
        words = [*_paths(run.specs), *_repeated("--suite", run.suites), *_repeated("--dtype", run.dtypes)]
        words += ["--programs", *_repeated("--op", run.ops)] if search.programs else ["--op", result.op]
        words += ["--seed", str(run.seed), "--budget", f"{search.budget:g}"]
        return ["fuzz", *words, *timeout]
    # A file of kernels is refused unless each of its kernels has a spec.
    others = (
        [*_paths(run.specs), "--case", result.case] if run.specs and result.backend.endswith(".py") else []
    )
    return ["run", *_paths([result.source]), *others, *timeout]


def _watch_again(result: Result, run: Run, watch: Watch) -> str:
    """For a call whose tensors were not kept: the program again, with room for that call's."""
    words = [
        "--steps",
        str(result.step),
        "--op",
        result.op,
        *_repeated("--within", [result.module] if result.module else []),
    ]
    words += [*_repeated("--spec", run.specs), *_repeated("--module", run.modules)]
    words += ["--backend", result.backend] if watch.replayed else []
    return text.shell_words(
        ["opcheck", "watch", *words, "--no-config", "--", *(watch.program or ["PROGRAM"])]
    )


def _paths(specs: list[str]) -> list[str]:
    return [f"./{spec}" if spec.startswith("-") else spec for spec in specs]


def _module_path(run: Run) -> list[str]:
    """A module that a file of defaults names may lie beside that file."""
    folder = os.path.dirname(run.defaults.file) if run.defaults and "module" in run.defaults.flags else ""
    return [f'PYTHONPATH={text.shell_word(folder)}"${{PYTHONPATH:+:$PYTHONPATH}}"'] if folder else []


def _repeated(flag: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]
