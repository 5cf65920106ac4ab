"""`opcheck.check`: the cases and the judge of `opcheck run`, on a kernel that stays in the caller."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from opcheck.backends.base import Backend
from opcheck.cases.expand.gradients import without_gradients
from opcheck.cases.expand.keywords import check_keywords
from opcheck.cases.expand.specs import expand, within
from opcheck.core import dtypes as dtype_names
from opcheck.core.case import Case
from opcheck.core.settings import PROBES, RULES, Settings
from opcheck.errors import OpcheckError, UsageError, did_you_mean
from opcheck.report import text
from opcheck.report.model import SCHEMA_VERSION, Environment, Report, Result, Run
from opcheck.report.selector import Selector
from opcheck.report.summary import Summary
from opcheck.runner.plan.batches import assign
from opcheck.runner.plan.selection import is_built_in, may_call, nearest
from opcheck.runner.raising import Raised, Raising, find_raising, raised_in, try_in_worker, try_references
from opcheck.runner.sites.caller import CallerSite, borrowed_site
from opcheck.runner.verdict_text import failure_text
from opcheck.runner.workers.protocol import OWN_FAULT
from opcheck.spec.contract import from_python, labels_in, read_contract
from opcheck.spec.load import load_specs, parse_spec
from opcheck.spec.model import LEVELS, Spec
from opcheck.spec.names import is_users_own, own_code_advice

if TYPE_CHECKING:
    import torch

    from opcheck.cases.given.pair import Pair

_OWN_CODE = (
    "a spec given to opcheck.check can name your own code only as an operator under torch.ops, "
    "which torch.library.custom_op makes of a function"
)
_ON_BACKEND = 'check(function, inputs=(x, w), backend="inductor")'


class CheckFailed(AssertionError):
    """A kernel is wrong, or nothing could be compared. The message reads like the terminal's findings."""

    def __init__(self, message: str, results: Sequence[Result] = ()) -> None:
        super().__init__(message)
        #: Every result, passes too.
        self.results = list(results)


def check(
    kernel: Callable[..., Any],
    like: str | Callable[..., Any] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    inputs: Sequence[Any] | Mapping[str, Any] | torch.Tensor | None = None,
    kwargs: Mapping[str, Any] | None = None,
    backend: str | None = None,
    backend_options: Mapping[str, str | float | bool] | None = None,
    contract: Mapping[str, Any] | None = None,
    dtypes: Sequence[str | torch.dtype] | str | torch.dtype = (),
    device: str | torch.device = "cpu",
    grad: bool = True,
    spec: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    level: Literal["smoke", "standard", "full"] = "standard",
    seed: int = 0,
    strict: bool = False,
    tolerance: Literal["opcheck", "torch", "torch_npu", "ascend", "msprobe"] = "opcheck",
    deterministic: bool = False,
    batch_invariant: bool = False,
) -> list[Result]:
    """Assert that `kernel` computes what `reference` does, or the operator `like`, and return the results.

    Kernel and `reference` are functions or modules. They get `inputs` and `kwargs`, and then variations of
    those: other values, layouts, cotangents and sizes. The given tensors and modules are never changed.

    With a `backend` such as "inductor", "onnxruntime" or "cuda", `kernel` is any function or module. It runs
    there as a whole, and its reference is itself in float64.

    `like` is a dotted name such as "torch.nn.functional.silu", or that function itself. The kernel gets the
    calls of that operator's built-in specs, or of `spec`: a file, a folder, or a mapping with a spec's keys.
    `grad=False` leaves out the backward pass, and gives the kernel no tensor that requires a gradient.

    `contract` says what the kernel is meant for, with the keys of a spec's. All cases are made inside it.
    `deterministic` also asks for the same bits on another call, and `batch_invariant` in another batch.

    Raises `CheckFailed` on a finding and if no case was compared, and `OpcheckError` on a wrong argument
    or a wrong spec.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    import torch

    from opcheck.backends.kernels import KernelBackend

    _among("level", level, LEVELS)
    _among("tolerance", tolerance, RULES)
    if not callable(kernel):
        raise UsageError(f"the kernel is a {type(kernel).__name__}, which cannot be called")
    if isinstance(kernel, type) and issubclass(kernel, torch.autograd.Function):
        kernel = kernel.apply
    wanted = [_dtype(name) for name in ([dtypes] if isinstance(dtypes, str | torch.dtype) else dtypes)]
    run = Run(level=level, seed=seed, strict=strict, tolerance=tolerance)
    run.deterministic, run.batch_invariant = deterministic, batch_invariant
    settings = Settings(
        seed, tolerance, probes=PROBES[level], deterministic=deterministic, batch_invariant=batch_invariant
    )
    if backend is not None or backend_options is not None:
        from opcheck.cases.given.program import Program

        _check_program_arguments(backend, inputs, like=like, reference=reference, spec=spec, device=device)
        opened = _open(str(backend), backend_options or {})
        program = Program(
            kernel, inputs, kwargs, grad=grad, contract=contract, has_layouts=not opened.exports
        )
        return _check_pair(program, wanted, settings, run, opened)
    if reference is not None or inputs is not None or kwargs is not None or like is None:
        from opcheck.cases.given.pair import Pair

        _check_pair_arguments(like, reference, inputs, spec)
        pair = Pair(kernel, reference, inputs, kwargs, device=str(device), grad=grad, contract=contract)
        return _check_pair(pair, wanted, settings, run)
    with own_code_advice(_OWN_CODE):
        name, specs = _specs(like, spec)
    check_keywords(may_call(specs, [name]), lambda function, *args: function(*args))
    kernels = KernelBackend(getattr(kernel, "__name__", "the kernel"), {name: kernel}, str(device))

    def cases_of(spec: Spec, dtypes: Sequence[str] = ()) -> Iterable[Case]:
        cases = expand(spec, level, dtypes)
        return cases if grad else map(without_gradients, cases)

    called = may_call(specs, [name])
    if contract is not None and called:
        stated = read_contract(from_python(contract), labels_in(called))
        called = [within(each, stated) for each in called]
    groups = (cases_of(each, wanted) for each in called)
    cases = [case for group in assign(groups, [kernels.info], Selector()) for case, _ in group]
    if not cases and contract is not None and called:
        raise UsageError(f"no case of {name} can be made to fit the contract")
    if not cases:
        raise _why_no_case(name, specs, level, wanted)

    # Inside the caller's `no_grad`, the kernel's result would carry no gradient.
    with (
        borrowed_site() as site,
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.random.fork_rng(devices=()),
    ):
        results = _judge(site, cases, kernels, settings)
        own = (each for each in called if not is_built_in(each.path))
        raising = [r for each in own if (r := _raising(site, each, cases_of(each), results, settings))]
    summary = Summary(run, Environment(backends=[kernels.info]))
    for result in results:
        summary.add(result)
        if (result.reason or "").startswith(OWN_FAULT):
            raise RuntimeError(f"{result.case}: {result.reason}\n{result.log}")
    for found in raising:
        if found.is_most:
            raise found.error
    remarks = [str(found.error) for found in raising if strict]
    if left := len(cases) - len(results):
        remarks.append(f"The device is unusable in this process; {left:,} cases did not run.")
    if summary.failed or not summary.compared or summary.untried() or remarks:
        raise CheckFailed(
            "\n\n".join([failure_text(summary, rerun=False), *summary.caveats(), *remarks]), results
        )
    return results


def _check_pair_arguments(like: Any, reference: Any, inputs: Any, spec: Any) -> None:
    usage = "check(kernel, reference=function, inputs=(x, w))"
    if reference is None:
        raise UsageError(
            f"say what the kernel computes: check(kernel, like=operator), or {usage}; "
            f"or where a function is to run: {_ON_BACKEND}"
        )
    if inputs is None:
        raise UsageError(f"a reference needs the inputs of one call, as in {usage}")
    if like is not None or spec is not None:
        raise UsageError("`reference` and `inputs` take the place of `like` and `spec`; give only one pair")


def _check_program_arguments(backend: Any, inputs: Any, device: Any, **others: Any) -> None:
    import torch

    if not isinstance(backend, str | torch.device):
        raise UsageError(f"backend: expected a backend's name, as in {_ON_BACKEND}")
    if given := [name for name, value in others.items() if value is not None]:
        raise UsageError(f"on a backend a function is its own reference; give `backend` or `{given[0]}`")
    if str(device) not in ("cpu", str(backend)):
        raise UsageError(f"the backend says where the function runs; give backend={str(device)!r} alone")
    if inputs is None:
        raise UsageError(f"a function needs the inputs of one call, as in {_ON_BACKEND}")


def _open(name: str, options: Mapping[str, object]) -> Backend:
    from opcheck.backends.onnx.levels import LEVELS, OPTION, has_levels
    from opcheck.backends.registry import is_kernel_file, open_backend, unknown_options

    if is_kernel_file(name):
        raise UsageError(f"backend: a file of kernels such as {name!r} cannot run a function")
    given = {key: str(value) for key, value in options.items()}
    # Between operators, it is the optimiser that goes wrong.
    usual = {OPTION: LEVELS[-1]} if has_levels(name) else {}
    backend = open_backend(name, usual | given)
    if unknown := unknown_options([name], given):
        raise UsageError(f"backend_options: {name} has no option {unknown[0]!r}")
    return backend


def _check_pair(
    pair: Pair, dtypes: Sequence[str], settings: Settings, run: Run, named: Backend | None = None
) -> list[Result]:
    __tracebackhide__ = True
    from opcheck.backends.kernels import KernelBackend
    from opcheck.runner.given.in_caller import judge_pair
    from opcheck.runner.given.verdict import failure

    backend = named or KernelBackend(pair.name, {pair.name: pair.kernel}, pair.device)
    judged = judge_pair(pair, backend, dtypes, run.level, settings)
    results = [result for _, result in judged]
    summary = Summary.of(Report(SCHEMA_VERSION, run, Environment(), results))
    if message := failure(pair, judged, run.strict, named) or "\n".join(summary.untried()):
        raise CheckFailed(message, results)
    return results


def _judge(site: CallerSite, cases: Sequence[Case], backend: Backend, settings: Settings) -> list[Result]:
    from opcheck.judge.trial import Trial

    results: list[Result] = []
    for is_here, group in groupby(cases, _has_reference_here):
        if is_here:
            results += [Trial(case, settings).judge(backend) for case in group if not backend.spent]
        else:
            results += site.judge_all(list(group), backend, settings)
    return results


def _has_reference_here(case: Case) -> bool:
    """An operator that the caller has registered exists in no other process."""
    return is_users_own(case.reference or case.function)


def _raising(
    site: CallerSite, spec: Spec, cases: Iterable[Case], results: Sequence[Result], settings: Settings
) -> Raising | None:
    def try_others(others: list[Case]) -> Raised:
        if _has_reference_here(others[0]):
            return try_references(others, settings)
        return try_in_worker(site.ask, (), settings, others)

    return find_raising(spec, cases, {result.case: raised_in(result) for result in results}, try_others)


def _specs(
    like: str | Callable[..., Any], given: str | os.PathLike[str] | Mapping[str, Any] | None
) -> tuple[str, list[Spec]]:
    if not isinstance(given, Mapping):
        specs = load_specs([] if given is None else [Path(given)])
    elif isinstance(like, str):
        specs = [parse_spec({"op": like, **given})]
    else:
        specs = [parse_spec({"op": _name_of(like, load_specs()), **given} if "op" not in given else given)]
    return like if isinstance(like, str) else _name_of(like, specs), specs


def _name_of(function: Callable[..., Any], specs: Sequence[Spec]) -> str:
    from opcheck.cases.operators.resolve import resolve

    for name in dict.fromkeys(spec.op for spec in specs):
        with contextlib.suppress(OpcheckError):
            if resolve(name) is function:
                return name
    short = getattr(function, "__name__", repr(function))
    raise UsageError(f"there is no spec for {short}{nearest(short, (spec.op for spec in specs))}")


def _why_no_case(name: str, specs: Sequence[Spec], level: str, wanted: Sequence[str]) -> UsageError:
    cases = (case for spec in may_call(specs, [name]) for case in expand(spec, level))
    if wanted and (there := {case.dtype for case in cases if case.function == name}):
        return UsageError(
            f"{name} has no case in {', '.join(wanted)}, only in {', '.join(text.in_dtype_order(there))}"
        )
    if any(spec.op == name for spec in specs):
        return UsageError(f"{name} has no valid plain call at level {level!r}")
    return UsageError(f"there is no spec for {name!r}{nearest(name, (spec.op for spec in specs))}")


def _dtype(name: str | torch.dtype) -> str:
    found = dtype_names.canonical(str(name))
    if found is None:
        raise UsageError(f"dtypes: {dtype_names.why_unknown(str(name))}")
    return found


def _among(parameter: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        hint = did_you_mean(value, choices) or f"; expected one of {', '.join(choices)}"
        raise UsageError(f"{parameter}: unknown value {value!r}{hint}")
