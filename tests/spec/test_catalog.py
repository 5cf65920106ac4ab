"""The built-in specs: what they cover, and that torch accepts their calls."""

from __future__ import annotations

import inspect
import re
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

import pytest
import torch
from catalog import expanded

from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.specs import expand, without_formats
from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import bind, flatten, invoke
from opcheck.core.case import Case
from opcheck.spec.load import builtin_traits, load_specs
from opcheck.spec.model import Spec

FLOATS = {"float32", "float16", "bfloat16"}


@cache
def catalog() -> dict[str, tuple[list[Spec], list[Case]]]:
    by_op: dict[str, tuple[list[Spec], list[Case]]] = defaultdict(lambda: ([], []))
    for suite, spec, cases in expanded():
        if suite not in ("torch_npu", "invalid"):
            by_op[spec.op][0].append(spec)
            by_op[spec.op][1].extend(cases)
    return dict(by_op)


def cases_of(op: str) -> list[Case]:
    return catalog()[op][1]


def kinds(case: Case) -> set[str]:
    return {tensor.data.kind for _, tensor in case.inputs}


def signatures(spec: Spec) -> list[dict[str, object]]:
    """For each overload: parameter -> default. Built-in functions have theirs in the dispatcher."""
    function = resolve(spec.reference or spec.op)
    # max_pool2d and its kin pick one of two Python functions by `return_indices`.
    function = (
        inspect.getclosurevars(function).nonlocals.get("if_true", function)
        if inspect.isfunction(function)
        else function
    )
    if inspect.isfunction(function):
        return [
            {
                name: p.default
                for name, p in inspect.signature(function).parameters.items()
                if p.kind != p.VAR_POSITIONAL
            }
        ]
    packet = getattr(torch.ops.aten, function.__name__)
    schemas = [getattr(packet, overload)._schema for overload in packet.overloads()]
    return [
        {
            "out" if a.is_out else a.name: a.default_value
            if a.has_default_value()
            else inspect.Parameter.empty
            for a in schema.arguments
        }
        for schema in schemas
        # TorchScript registers its list methods under the same names.
        if any("Tensor" in str(a.type) for a in schema.arguments)
        and torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
    ]


def unexercised(specs: list[Spec], cases: list[Case]) -> set[str]:
    """Optional parameters, and `out`, that every case leaves at the default with no reason given."""
    optional, used = set(), {name for spec in specs for name in spec.unexercised}
    for signature in signatures(specs[0]):
        optional |= {
            n
            for n, default in signature.items()
            if default is not inspect.Parameter.empty or (n == "out" and not specs[0].reference)
        }
        for case in cases:
            given = {**dict(zip(signature, case.args, strict=False)), **case.kwargs}
            used |= {name for name, value in given.items() if name in signature and value != signature[name]}
            used.add(case.form)
    # Where torch.nn.functional is a bare C function it takes `out`, but only by accident.
    accidental = ".functional." in specs[0].op and inspect.isbuiltin(resolve(specs[0].op))
    if "out" in optional and (accidental or not takes_out(specs[0], cases)):
        used.add("out")
    return optional - used


def takes_out(spec: Spec, cases: list[Case]) -> bool:
    """The dispatcher has `out` overloads that Python does not expose."""
    for case in {(len(c.args), *c.kwargs): c for c in reversed(cases) if c.numel < 5000}.values():
        args, kwargs, *_ = bind(case, make_inputs(case, 0))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                result = resolve(spec.op)(*args, **kwargs)
                resolve(spec.op)(*args, **kwargs, out=result)
        except (TypeError, RuntimeError):
            continue
        return True
    return False


def test_every_parameter_is_exercised_or_says_why_not() -> None:
    left = {op: names for op, (specs, cases) in catalog().items() if (names := unexercised(specs, cases))}
    assert not left, left


def test_a_parameter_left_at_its_default_is_noticed() -> None:
    for op, name in [
        ("torch.nn.functional.elu", "alpha"),
        ("torch.add", "alpha"),
        ("torch.nn.functional.max_pool2d", "dilation"),
    ]:
        specs, cases = catalog()[op]
        assert unexercised(specs, [case for case in cases if name not in case.kwargs]) == {name}
    specs, cases = catalog()["torch.exp"]
    assert unexercised(specs, [case for case in cases if case.form != "out"]) == {"out"}


def shows(case: Case, name: str) -> bool:
    """Whether a kernel that ignored the keyword `name` would give clearly other results on this case."""

    def results(call: Case) -> list[torch.Tensor]:
        given = {label: t.clone() for (label, _), t in zip(case.inputs, make_inputs(case, 0), strict=True)}
        tensors = [given[label].requires_grad_(tensor.grad) for label, tensor in call.inputs]
        tensors = [t.clone() if at in call.targets else t for at, t in enumerate(tensors)]
        outputs = flatten(invoke(call, resolve(call.reference or call.function), tensors)) or tensors[:1]
        if outputs[0].requires_grad:
            outputs[0].backward(torch.ones_like(outputs[0]))
        # An argument may act only on the gradient, or on running statistics.
        return [*outputs, *given.values(), *(t.grad for t in tensors[: len(case.args)] if t.grad is not None)]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            right = results(case)
        except RuntimeError:
            return False  # A defect of torch's, which the catalog keeps.
        try:
            wrong = results(replace(case, kwargs={k: v for k, v in case.kwargs.items() if k != name}))
            torch.testing.assert_close(wrong, right, rtol=1e-4, atol=1e-30, equal_nan=True)
        except (AssertionError, RuntimeError, TypeError, ValueError, IndexError):
            return True
    return False


def test_every_keyword_meets_data_that_makes_it_matter() -> None:
    idle = set()
    for op, (_, cases) in catalog().items():
        plain = [
            c
            for c in cases
            if (c.form == "plain" or c.op.endswith("_"))
            and c.numel < 9000
            and all(tensor.layout == "contiguous" for _, tensor in c.inputs[:1])
        ]
        # The CPU's own integer division dies on (minimum, -1).
        plain = [c for c in plain if c.dtype in FLOATS] or plain
        for name in {name for case in plain for name in case.kwargs}:
            if not any(shows(case, name) for case in plain if name in case.kwargs):
                idle.add((op, name))
    # These are about order, size or method, and change no value on the CPU.
    # Those of torch_npu name what the shapes imply, or its only valid value.
    implied = {"group_type", "perm_y", "layout", "active_expert_range"}
    idle = {(op, name) for op, name in idle if not (op.startswith("torch_npu.") and name in implied)}
    hints = {"stable", "output_size", "copy", "memory_format", "compute_mode", "use_fast_accum"}
    assert {(op, name) for op, name in idle if name not in hints} == set()


def test_the_catalog_has_over_200_operators_and_a_fitting_size() -> None:
    assert len([op for op in catalog() if op.startswith("torch.")]) > 200
    assert len([op for op in catalog() if op.startswith("torch_npu.")]) >= 40
    derived = Counter(case.derived is not None for _, cases in catalog().values() for case in cases)
    assert 20_000 < derived[False] < 35_000
    assert 20_000 < derived[True] < 35_000


def test_torch_accepts_a_sample_of_what_every_spec_lists() -> None:
    refused = {}
    for _, every in catalog().values():
        cases = [case for case in every if not case.derived]
        small = [c for c in cases if c.numel < 3000 and c.form == "plain" and c.dtype in (*FLOATS, "bool")]
        for case in small[::9] or cases[:1]:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    invoke(case, resolve(case.reference or case.function), make_inputs(case, 0))
            except Exception as error:
                refused[case.id] = str(error)
    assert refused == {}


def test_torch_refuses_every_invalid_call() -> None:
    cases = [case for spec in load_specs(suites=["invalid"]) for case in expand(spec)]
    assert len(cases) > 40
    for case in cases:
        assert case.raises
        function, tensors = resolve(case.function), make_inputs(case, 0)
        with pytest.raises((RuntimeError, ValueError, IndexError)), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            invoke(case, function, tensors)


def test_ids_are_safe_in_a_shell() -> None:
    ids = [case.id for _, cases in catalog().values() for case in cases]
    assert [name for name in ids if not re.fullmatch(r"\w[\w./,=+-]{1,200}", name, re.ASCII)] == []


@pytest.mark.parametrize("family", ["unary", "activation", "binary", "loss"])
def test_elementwise_operators_meet_a_long_odd_tensor_and_every_layout(family: str) -> None:
    specs = [spec for specs, _ in catalog().values() for spec in specs if spec.family == family]
    assert specs
    for spec in specs:
        assert spec.template
        for dtype in spec.template.main_dtypes:
            plain = [c for c in cases_of(spec.op) if c.dtype == dtype and c.form == "plain"]
            tensors = [case.inputs[0][1] for case in plain]
            assert any(t.numel > 100_000 and t.numel % 2 for t in tensors), (spec.op, dtype)
            assert {t.layout for t in tensors} >= {
                "transposed",
                "sliced",
                "offset",
                "expanded",
                "channels_last",
            }


@pytest.mark.parametrize("dtype", sorted(FLOATS))
def test_calls_with_no_option_meet_the_hard_data(dtype: str) -> None:
    def plain(op: str) -> list[Case]:
        return [c for c in cases_of(op) if c.dtype == dtype and not c.kwargs and c.form == "plain"]

    assert set().union(*map(kinds, plain("torch.nn.functional.elu"))) >= {
        "ladder",
        "moderate",
        "special",
        "points",
    }
    long = [case.args[0] for case in plain("torch.sum") if case.numel > 50_000 and kinds(case) == {"uniform"}]
    assert long
    for tensor in long:
        low, high = tensor.data.params
        assert low > 0
        assert dtype != "float16" or tensor.numel * high < 65504


def test_thresholds_follow_from_the_arguments() -> None:
    cases = [
        c for c in cases_of("torch.nn.functional.softplus") if c.kwargs == {"beta": 5.0, "threshold": 200.0}
    ]
    assert any(c.args[0].data.kind == "points" and 40.0 in c.args[0].data.params for c in cases)


def test_integer_extremes_cross_but_never_divide_by_zero() -> None:
    calls = [c.args for c in cases_of("torch.floor_divide") if c.dtype == "int64" and len(c.inputs) == 2]
    assert any(-(2**63) in a.data.params and -1 in b.data.params for a, b in calls)
    assert all(b.data.kind == "choice" and 0 not in b.data.params for _, b in calls if b.dtype == "int64")


def test_the_torch_npu_suite_keeps_formats_and_holds_back_large_shapes() -> None:
    specs = load_specs(suites=["torch_npu"])
    standard, full = (
        [case for spec in specs for case in expand(spec, level)] for level in ("standard", "full")
    )
    assert max(tensor.numel for case in standard for _, tensor in case.inputs) < 3_000_000
    assert (
        max(tensor.numel for case in full for _, tensor in case.inputs) == 5 * 13 * 2 * 7 * 18 * 83 * 5 * 22
    )
    silu = [c for c in standard if c.op == "torch_npu.npu_silu_" and c.args[0].shape == (32, 32, 3, 3)]
    assert [(c.args[0].npu_format, c.form) for c in silu] == [(f, "inplace") for f in (0, 3, 4, 29)]
    assert len({without_formats(case).id for case in silu}) == 1


@pytest.mark.parametrize(
    ("spelling", "formula"),
    [
        ("torch.Tensor.add_", "add"),
        ("torch.nn.Softplus", "softplus"),
        ("torch.nn.LeakyReLU", "leaky_relu"),
        ("torch.nn.SoftMarginLoss", "soft_margin_loss"),
        ("torch.ops.aten.silu.default", "silu"),
        ("torch.nn.functional.tanh", "tanh"),
    ],
)
def test_other_spellings_share_the_traits(spelling: str, formula: str) -> None:
    traits = builtin_traits(spelling)
    assert traits is not None
    assert (traits.elementwise, traits.formula) == (True, formula)


def test_an_operator_of_the_users_own_inherits_nothing() -> None:
    assert builtin_traits("my_kernels.relu") is None
    assert builtin_traits("torch.ops.mylib.sort.default") is None
