"""From a selection of cases, or a report, to a `Coverage`. This runs in the parent, without torch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from opcheck.backends import registry
from opcheck.core.case import Case
from opcheck.coverage.model import Coverage, Library, Missed, Reached, Why
from opcheck.coverage.probes import Probe, Trace
from opcheck.coverage.samples import Compared, choose, compared_in
from opcheck.coverage.survival import Casualty, apply_each
from opcheck.errors import BackendUnavailable, UsageError
from opcheck.report import text
from opcheck.report.model import Result, Run
from opcheck.runner.plan.selection import Selection
from opcheck.runner.plan.targets import Asker, Backends, check_options, find_backends
from opcheck.runner.sites.local import Site
from opcheck.runner.workers.lane import DEFAULT_TIMEOUT
from opcheck.runner.workers.protocol import Setup

#: A worker takes seconds to open a device, so it is worth starting only for this many cases.
_FEWEST = 500


@dataclass(frozen=True)
class Survey:
    #: Selects the cases, as for `opcheck run`.
    run: Run
    #: None for the first available of npu, cuda and cpu.
    backend: str | None = None
    #: A report's path and its results on that backend.
    report: str | None = None
    results: Sequence[Result] = ()
    jobs: int | None = None
    timeout: float = DEFAULT_TIMEOUT


def measure(survey: Survey, site: Site) -> Coverage:
    run = survey.run
    if survey.backend and not registry.is_torch_device(survey.backend):
        raise UsageError(
            f"backend {survey.backend} registers no operators with torch's dispatcher; "
            "coverage is for torch devices, such as cpu, cuda and npu"
        )
    selection = Selection(run, site.ask)
    selection.expand_while(site.is_starting)
    backends = _find_backend(site.ask, survey)
    device = backends.targets[0].devices[0]
    check_options(site.ask, [device], run.backend_options)
    with ThreadPoolExecutor(1) as background:
        native = background.submit(site.ask, _native_operators, device, run)
        cases = [case for batch in selection.plan(backends.infos).batches for case in batch.task().cases()]
    operators = native.result()
    ran = None
    if survey.report is not None:
        ran = {result.case: compared_in(result) for result in survey.results}
        if not (cases := [case for case in cases if case.id in ran]):
            raise UsageError(f"{survey.report} holds none of the selected cases; have its specs changed?")
    samples = choose(cases, ran)
    lanes = min(survey.jobs or site.default_lanes(Setup(backends.targets)), 1 + len(samples) // _FEWEST)
    pool = ThreadPoolExecutor(lanes)
    try:
        parts = list(pool.map(lambda n: _trace(site.ask, device, survey, samples[n::lanes]), range(lanes)))
    finally:
        # After Ctrl-C the threads end when the site is closed.
        pool.shutdown(wait=False)
    answers = {case: answer for part in parts for case, answer in part.items()}
    aten, *others = _libraries(operators, [trace for trace in answers.values() if isinstance(trace, Trace)])
    return Coverage(
        backend=backends.infos[0].name,
        versions=backends.infos[0].versions,
        report=survey.report,
        cases=len(cases),
        traced=len(answers),
        lost={case: lost.reason for case, lost in sorted(answers.items()) if isinstance(lost, Casualty)},
        native=aten.native,
        reached=aten.reached,
        operators=aten.operators,
        missing=aten.missing,
        libraries=others,
    )


def _find_backend(ask: Asker, survey: Survey) -> Backends:
    find = partial(find_backends, ask, options=survey.run.backend_options, modules=survey.run.modules)
    for name in () if survey.backend else ("npu", "cuda"):
        try:
            return find([name])
        except BackendUnavailable:
            continue
    return find([survey.backend or "cpu"])


def _trace(
    ask: Asker, device: str, survey: Survey, samples: Sequence[tuple[Case, Compared]]
) -> dict[str, Trace | Casualty]:
    # A short timeout is meant for the kernel, and must not cut off the reference.
    owed = apply_each(ask, partial(_prober, survey.run), samples, max(survey.timeout, 2 * DEFAULT_TIMEOUT))
    lost = {case.id: it for (case, _), it in zip(samples, owed, strict=True) if isinstance(it, Casualty)}
    probes = [probe for probe in owed if isinstance(probe, Probe)]
    traces = apply_each(ask, partial(_tracer, device, survey.run), probes, survey.timeout)
    return lost | {probe.case.id: trace for probe, trace in zip(probes, traces, strict=True)}


def _libraries(native: Mapping[str, bool], traces: Iterable[Trace]) -> list[Library]:
    """`aten` first. `native` says of each operator whether it gives values."""
    dtypes: dict[tuple[str, bool], set[str]] = defaultdict(set)
    through: dict[tuple[str, Why | None], set[str]] = defaultdict(set)
    for trace in traces:
        for backward, launches in ((False, trace.forward), (True, trace.backward)):
            for operator, dtype, inside in launches:
                if inside:
                    through[operator, "inside"].add(inside.removeprefix("aten::"))
                elif trace.compared.backward if backward else trace.compared.forward:
                    through[operator, None].add(trace.op)
                    dtypes[operator, backward].add(dtype)
                else:
                    through[operator, "not compared"].add(trace.op)
    libraries = {"aten": Library("aten", 0, 0, [], [])}
    for operator, gives_values in native.items():
        namespace, _, name = operator.partition("::")
        library = libraries.setdefault(namespace, Library(namespace, 0, 0, [], []))
        library.native += 1
        if gives_values and (specs := through.get((operator, None))):
            passes = (text.in_dtype_order(dtypes[operator, backward]) for backward in (False, True))
            library.operators.append(Reached(name, next(passes), next(passes), sorted(specs)))
            library.reached += 1
        else:
            seen: list[Why] = [why for why in ("not compared", "inside") if (operator, why) in through]
            why: Why = "no values" if not gives_values else seen[0] if seen else "no case"
            library.missing.append(Missed(name, why, sorted(through.get((operator, why), ()))))
    return list(libraries.values())


# These three run in workers, and import torch only there.


def _native_operators(device: str, run: Run) -> dict[str, bool]:
    from opcheck.coverage.tracing import native_operators

    return native_operators(device, run.backend_options, run.modules)


def _prober(run: Run) -> Any:
    from opcheck.coverage.tracing import Prober

    return Prober(run.seed, run.modules)


def _tracer(device: str, run: Run) -> Any:
    from opcheck.coverage.tracing import Tracer

    return Tracer(device, run.backend_options, run.seed, run.modules)
