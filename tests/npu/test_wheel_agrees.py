"""The references of the fused operators against the real wheel's schemas, meta kernels and wrappers."""

import inspect
import os
from unittest import mock

import pytest
import torch
from on_npu import launched, on_npu

from opcheck.backends.base import Call
from opcheck.backends.devices.npu_limits import broken_limit
from opcheck.backends.registry import open_backend
from opcheck.cases.data.tensors import make_inputs
from opcheck.cases.expand.specs import expand
from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import flatten, invoke, placeholders
from opcheck.core.dependent import addressed_sizes
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.spec.load import load_specs

SPECS = load_specs(suites=["fused"])
#: The wheel has none for these, which return nothing. What they write to is the caller's to shape.
WITHOUT_META = ("torch_npu._npu_", "torch_npu.npu_gather_pa_kv_cache")


def operator(spec):
    name = spec.op.removeprefix("torch_npu.")
    return getattr(torch.ops.atb if name.startswith("_npu_") else torch.ops.npu, name).default


def disagreements(reference, schema):
    """A reference may lack optional parameters. The ones that it has must bind as the operator's do."""
    theirs = {argument.name: argument for argument in schema.arguments}
    positional = [argument.name for argument in schema.arguments if not argument.kwarg_only]
    required = {name for name, argument in theirs.items() if not argument.has_default_value()}
    for at, ours in enumerate(inspect.signature(reference).parameters.values()):
        name = positional[0] if at == 0 and positional[0] in ("input", "self") else ours.name
        required.discard(name)
        if name not in theirs:
            yield f"there is no {name}"
        elif ours.kind is not ours.KEYWORD_ONLY and positional[at : at + 1] != [name]:
            yield f"{name} is not argument {at}"
        elif not theirs[name].has_default_value():
            yield from [] if ours.default is ours.empty else [f"{name} has no default"]
        elif theirs[name].default_value != (list(ours.default) if ours.default == () else ours.default):
            yield f"{name} defaults to {theirs[name].default_value!r}"
    yield from (f"{name} is required" for name in sorted(required))


def described(result):
    return [(tuple(tensor.shape), tensor.dtype) for tensor in flatten(result)]


@on_npu()
def test_signatures_agree_with_the_schemas():
    found = {s.op: list(disagreements(resolve(s.reference), operator(s)._schema)) for s in SPECS}
    assert not {op: faults for op, faults in found.items() if faults}, found
    assert len(found) >= 40

    def wrong(x, r2, rotary_mode="interleave", *, spin=None): ...

    assert list(disagreements(wrong, torch.ops.npu.npu_rotary_mul.default._schema)) == [
        "r2 is not argument 1",
        "rotary_mode is not argument 2",
        "there is no spin",
        "r1 is required",
    ]


def check_meta(case, real, ours):
    if case.op.startswith(WITHOUT_META):
        # The dispatcher looks for a kernel only once the arguments fit the schema.
        with pytest.raises(NotImplementedError, match="Meta"):
            invoke(case, real, placeholders(case, "meta"))
        assert ours == real._schema.returns == [], case.id
    else:
        theirs = described(invoke(case, real, placeholders(case, "meta")))
        assert ours == theirs[: len(ours)] and bool(ours) == bool(theirs), (case.id, ours, theirs)


def check_wrapper(case, ours):
    """Its checks and its outputs are not always the meta kernel's."""
    launched()
    theirs = described(invoke(case, resolve(case.function), placeholders(case, "npu")))
    assert ours == theirs[: len(ours)] and launched(), (case.id, ours, theirs)


@on_npu()
def test_every_case_has_the_shapes_and_dtypes_of_the_real_operator():
    os.environ["TASK_QUEUE_ENABLE"] = "0"
    open_backend("npu", {})
    count = 0
    for spec in SPECS:
        cases, modes = expand(spec, "standard"), set()
        for case in {repr(c.bind((t.shape, t.dtype) for _, t in c.inputs)): c for c in cases}.values():
            # A reference that reads lengths needs values, and is quicker on a few than on none.
            has_values = case.numel < 100_000 or addressed_sizes(case) or "infer_attention" in case.op
            tensors = make_inputs(case, 0) if has_values else placeholders(case, "meta")
            ours = described(invoke(case, resolve(spec.reference), tensors))
            check_meta(case, operator(spec), ours)
            count += 1
            mode = case.dtype, repr(case.bind(t.dtype for _, t in case.inputs))
            if mode not in modes and not broken_limit(case):
                modes.add(mode)
                check_wrapper(case, ours)
    assert count > 1000


@on_npu()
def test_an_atb_kernel_that_writes_nothing_fails():
    case = next(expand(next(spec for spec in SPECS if spec.op.endswith("_npu_reshape_and_cache")), "smoke"))
    result = Trial(case, Settings()).judge(open_backend("npu", {}))
    assert [check.name for check in result.checks if check.failed] == ["updated[2]", "updated[3]"]
    assert "atbReshapeAndCache" in launched()


@on_npu()
def test_atb_is_given_its_lengths_on_the_host():
    import torch_npu

    backend = open_backend("npu", {})
    for name, lengths in (("_npu_paged_attention", 7), ("_npu_flash_attention_unpad", 3)):
        case = next(expand(next(spec for spec in SPECS if spec.op.endswith(name)), "smoke"))
        with mock.patch.object(torch_npu, name, return_value=None) as kernel:
            backend.run(Call(case, make_inputs(case, 0), None))
        arguments = enumerate(kernel.call_args.args)
        assert [at for at, arg in arguments if isinstance(arg, torch.Tensor) and arg.is_cpu] == [lengths]


@on_npu()
def test_without_the_library_of_atb_its_operators_are_unsupported():
    from torch_npu.op_plugin.atb import _atb_ops

    case = next(expand(next(spec for spec in SPECS if spec.op.endswith("_npu_group_topk")), "smoke"))
    with mock.patch.object(
        _atb_ops, "NNAL_EX", OSError(None, "Please check that the nnal package is installed.")
    ):
        assert Trial(case, Settings()).judge(open_backend("npu", {})).status == "unsupported"
