"""`opcheck.check(function, inputs=..., backend=...)`."""

import shutil
from dataclasses import replace

import onnx
import pytest
import torch

import opcheck
from opcheck.backends.eager import run_watched
from opcheck.backends.onnx import sessions
from opcheck.backends.torch_backend import TorchBackend
from opcheck.cases.operators.resolve import resolve


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


def check(function, *inputs, backend="cpu", level="smoke", **more):
    return opcheck.check(function, inputs=inputs, backend=backend, level=level, **more)


def failed_checks(function, *inputs, **more):
    with pytest.raises(opcheck.CheckFailed) as failed:
        check(function, *inputs, **more)
    result = next(result for result in failed.value.results if result.status == "mismatch")
    return {each.name: each.reason for each in result.checks if each.status == "mismatch"}


def compared(results):
    assert {result.status for result in results} <= {"pass", "skipped"}
    return {each.name for each in results[0].checks if each.status == "pass"}


@pytest.fixture
def miscompiled(monkeypatch):
    """Makes the `cpu` backend run another function than the one that it is given."""

    def into(wrong):
        def run(backend, call):
            return run_watched(call, replace(resolve(call.case.function), inner=wrong))

        monkeypatch.setattr(TorchBackend, "run", run)

    return into


def shift_rows(history):
    history[1:] = history[:-1].clone()
    return history


def scale_then_add(a, b):
    return a.mul_(2) + b


def fill_cache(cache, key):
    cache[1:3] = key.sin()


def add_in_float32(x):
    return x.float().add_(1).sum(-1)


CONSTANT, BUFFER = noise(3), noise(12, 5)


@pytest.mark.parametrize(
    ("function", "inputs", "written"),
    [
        (shift_rows, [noise(5, 24)], {"updated[history]"}),
        (shift_rows, [noise(5, 24).requires_grad_()], {"updated[history]", "grad[history]"}),
        (fill_cache, [noise(5, 7), noise(2, 7).requires_grad_()], {"updated[cache]", "grad[key]"}),
        (add_in_float32, [noise(4, 7)], {"updated[x]"}),
        (add_in_float32, [noise(4, 7).bfloat16()], set()),
        (lambda x: x.double().mul_(2).float(), [noise(4, 7)], set()),
        (lambda x: x.contiguous().add_(1) * 2, [noise(4, 7)], {"updated[x]"}),
        (lambda x: x.contiguous().add_(1) * 2, [noise(4, 7).t()], set()),
        (lambda x: x.t_() * 2, [noise(4, 7)], {"updated[x]"}),
        (lambda x: x.view(torch.int32).bitwise_and_(2**31 - 1) + x, [noise(4, 7)], {"updated[x]"}),
        (
            lambda x: (bits := x.view(torch.int16)) + (x.neg_() < 0) - bits,
            [noise(4, 7).half()],
            {"updated[x]"},
        ),
        (lambda words: words.bitwise_not_() >> 4, [noise(4, 7).view(torch.int32)], {"updated[words]"}),
        (scale_then_add, [BUFFER[:6], BUFFER[3:9]], {"updated[memory(a,b)]"}),
        (scale_then_add, [BUFFER, BUFFER[1]], {"updated[a]"}),
        (scale_then_add, [BUFFER, BUFFER], {"updated[a]"}),
    ],
)
def test_writes_pass_on_the_cpu_and_leave_the_given_tensors_alone(function, inputs, written):
    before = [tensor.clone() for tensor in inputs]
    assert compared(check(function, *inputs)) == {"output", "inputs", *written}
    assert all(map(torch.equal, inputs, before))


def test_values_that_overflow_inside_the_function_are_not_held_against_the_backend():
    x, given = noise(40, 7).half().requires_grad_(), {"shapes": "given", "layouts": "contiguous"}
    results = check(lambda x: x / (1 + torch.exp(-x)), x, level="standard", contract=given)
    assert "grad[x]" in compared(results)
    assert any("inside the function" in (result.reason or "") for result in results)


def test_a_constant_may_be_returned_each_time():
    assert "output[1]" in compared(check(lambda x: (x * CONSTANT, CONSTANT), noise(4, 3)))


def test_a_module_in_training_updates_its_statistics_and_is_left_as_it_was():
    norm = torch.nn.BatchNorm1d(3)
    assert {"grad[weight]", "updated[running_var]"} <= compared(check(norm, noise(9, 3)))
    assert not norm.num_batches_tracked


@pytest.mark.parametrize(
    ("right", "wrong", "name", "words"),
    [
        (lambda x: x.add_(1) * 2, lambda x: (x + 1) * 2, "updated[x]", None),
        (lambda x: x.add_(1) * 2, lambda x: x.add_(1).mul_(2).clone(), "updated[x]", None),
        (lambda x: (x + 1) * 2, lambda x: x.add_(1) * 2, "inputs", "changed input x"),
        (lambda x: x.add_(1).clone(), lambda x: x.add_(1), "inputs", "where torch returns a copy"),
        (lambda x: x[1], lambda x: x[1].clone(), "inputs", "where torch returns a view of input x"),
        (lambda x: (x + 1, x + 1), lambda x: (y := x + 1, y), "inputs", "shares memory with output 0"),
        (lambda x: (y := x + 1, y[0]), lambda x: (x + 1, x[0] + 1), "inputs", "shares output 0's memory"),
    ],
)
def test_a_write_or_a_view_that_is_lost_or_added_is_a_mismatch(miscompiled, right, wrong, name, words):
    miscompiled(wrong)
    ((found, reason),) = failed_checks(right, noise(4, 7)).items()
    assert found == name
    assert words is None or words in reason


def test_a_backend_that_ignores_the_overlap_of_its_inputs_is_wrong(miscompiled):
    miscompiled(lambda a, b: b.clone() + a.mul_(2))
    assert set(failed_checks(scale_then_add, BUFFER[:6], BUFFER[3:9])) == {"output"}


def test_a_gradient_flows_back_through_what_is_written(miscompiled):
    def wrong(cache, key):
        cache[1:3] = key.sin().detach() + 0 * key

    miscompiled(wrong)
    assert set(failed_checks(fill_cache, noise(5, 7), noise(2, 7).requires_grad_())) == {"grad[key]"}


def test_a_count_may_differ_only_by_the_elements_that_are_within_rounding_of_the_threshold(miscompiled):
    def count(x, threshold=0.5):
        return ((x + 1).tanh() > threshold).sum(1)

    x, given = noise(10, 5119).bfloat16(), {"shapes": "given", "layouts": "contiguous"}
    assert "output" in compared(check(count, x, contract=given))
    miscompiled(lambda x: count(x, 0.55))
    assert set(failed_checks(count, x, contract=given)) == {"output"}


@pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")
def test_inductor_compiles_the_whole_function_for_these_sizes_and_for_any():
    results = check(lambda x: x.t()[1:], noise(5, 24), backend="inductor")
    assert "inputs" in compared(results)
    assert sum(result.status == "pass" and "dynamic_shapes" in result.case for result in results) == 3
    assert "updated[history]" in failed_checks(shift_rows, noise(5, 24), backend="inductor")


@pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")
def test_inductor_is_not_given_the_graph_of_inputs_that_overlap_in_another_way(monkeypatch):
    monkeypatch.setattr("opcheck.backends.inductor.backend.InductorBackend.has_dynamic_shapes", False)
    for start in (3, 6):
        assert "output" in compared(check(scale_then_add, BUFFER[:6], BUFFER[start:][:6], backend="inductor"))


def test_onnxruntime_optimises_a_graph_with_a_modules_weights_as_constants(monkeypatch):
    class Projection(torch.nn.Linear):
        def forward(self, matrix):
            return matrix.mul_(2).t() @ self.bias

    opened, original = [], sessions.OrtSession
    monkeypatch.setattr(sessions, "OrtSession", lambda model, *a: opened.append(model) or original(model, *a))
    torch.manual_seed(0)
    call, options = (Projection(1, 5), noise(5, 4)), {"backend": "onnxruntime", "grad": False}
    options["contract"] = {"shapes": "given"}
    assert "updated[matrix]" in compared(check(*call, **options, backend_options={"optimization": "none"}))
    assert {len(onnx.load_from_string(model).graph.input) for model in opened} == {1}
    assert set(failed_checks(*call, **options)) == {"output"}


def test_a_function_with_state_of_its_own_is_refused():
    total = torch.zeros(3)
    with pytest.raises(opcheck.OpcheckError, match="other results on a second call"):
        check(lambda x: total.add_(x) * 1, noise(3))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"backend": "inducter"}, "inductor"),
        ({"backend": "kernels.py"}, "cannot run a function"),
        ({"backend": "cpu", "inputs": None}, "needs the inputs"),
        ({"backend": "cpu", "reference": torch.cos}, "`backend` or `reference`"),
        ({"backend": "cpu", "device": "cuda"}, "backend='cuda'"),
        ({"backend": "cpu", "backend_options": {"fast": 1}}, "no option 'fast'"),
        ({"backend_options": {}}, "expected a backend's name"),
        ({"backend": "cpu", "inputs": (BUFFER, BUFFER.view(torch.int32))}, "one memory in two dtypes"),
    ],
)
def test_a_wrong_call_is_explained(arguments, words):
    with pytest.raises(opcheck.OpcheckError, match=words):
        opcheck.check(scale_then_add, **{"inputs": (noise(3), noise(3)), **arguments})
