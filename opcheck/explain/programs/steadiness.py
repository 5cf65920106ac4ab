"""Whether a program has one right answer on its inputs, whatever rounds where. It runs in a worker.

A steady program keeps its numbers finite and moderate, takes no step such as `floor` or `>` within reach of
rounding, and writes only where torch defines the outcome. Nothing here compares torch's answer in the
program's own dtypes with anything, so no fault of a backend can make a program unsteady.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from opcheck.cases.data.tensors import lay_out, make_inputs
from opcheck.cases.operators.resolve import resolve
from opcheck.core.call import flatten
from opcheck.core.case import Case, TensorSpec
from opcheck.core.programs.model import Statement
from opcheck.core.programs.rewriting import flattened
from opcheck.core.programs.syntax import read_source
from opcheck.core.widening import Widening
from opcheck.oracle.evaluate import widened
from opcheck.oracle.precision import HALVES

Scope = dict[str, Any]

#: They select or move numbers, so their results get no noise.
_EXACT = frozenset(
    """abs neg sign floor ceil round trunc clamp clamp_min clamp_max maximum minimum relu relu6 hardtanh where
    masked_fill amax amin aminmax max min median sort topk cummax cummin clone contiguous copy fill zero cat
    stack flip roll repeat repeat_interleave tile tril triu gather scatter index_select index_fill index_copy
    embedding pad reshape flatten getitem setitem max_pool1d max_pool2d diag_embed slice_scatter
    select_scatter diagonal_scatter pixel_shuffle pixel_unshuffle zeros_like ones_like""".split()  # noqa: SIM905
)
#: Their values jump. So do those of all that makes integers or booleans of floats.
_JUMPING = frozenset(
    """floor ceil round trunc sign sgn frac remainder fmod floor_divide threshold hardshrink heaviside
    copysign atan2""".split()  # noqa: SIM905
)
#: Of two writes to one element, either may win.
_INDEXED_WRITES = frozenset(("setitem", "scatter", "index_put", "index_copy", "put"))
#: Two pairs, each with opposite noise, so that one of a pair crosses whatever step is near.
_SHADOWS = 4
#: The noise of one operator, and how far all of it may move a result, both against the result's size.
_FINE, _FINE_DRIFT, _COARSE_DRIFT = 2e-5, 4e-3, 0.3
_LARGEST, MOST_ELEMENTS = 2.0**14, 40_000


class Unsteady(Exception):
    """The statement is invalid, or has no one right answer. If it writes, it may have done so."""


class Trace:
    """Runs statements one by one: in their own dtypes, in float64, and in float64 with noise."""

    def __init__(self) -> None:
        self.own: Scope = {"torch": torch}
        self._wide: list[Scope] = [{"torch": torch} for _ in range(1 + _SHADOWS)]
        self._random = torch.Generator().manual_seed(0)
        #: Whether anything has been rounded to 16 bits.
        self._is_coarse = False

    def give(self, name: str, spec: TensorSpec, host: Tensor) -> None:
        self.own[name] = lay_out(host, spec, torch.clone)[0]
        for scope in self._wide:
            scope[name] = lay_out(widened([host])[0], spec, torch.clone)[0]

    def keep(self, names: Collection[str]) -> None:
        """Forget all other variables."""
        for scope in (self.own, *self._wide):
            for name in [name for name in scope if name not in names and name != "torch"]:
                del scope[name]

    def run(self, statement: Statement) -> None:
        words = {name.rpartition(".")[2].strip("_") for name in statement.operators}
        self._check_writes(statement, words)
        operands = [self.own[name] for name in statement.operands if isinstance(self.own[name], Tensor)]
        is_noisy = any(map(self._is_noisy, statement.operands))
        try:
            execute(statement, self.own)
            with _in_float64():
                for scope in self._wide:
                    execute(statement, scope)
            for name in statement.written or statement.binds:
                if isinstance(own := self.own[name], Tensor):
                    jumps = bool(words & _JUMPING) or "rounding_mode" in statement.text
                    if (jumps or not own.is_floating_point()) and is_noisy and self._is_coarse:
                        raise Unsteady("a step of numbers that were rounded to 16 bits")
                    self._check_range(name, statement, operands)
                    if own.is_floating_point() and self._rounds(own, statement, words, operands):
                        self._shake(name, own.dtype)
                    self._check_drift(name)
        except Exception as error:
            raise Unsteady(str(error)) from error

    def is_finite(self, name: str) -> bool:
        return all(bool(tensor.isfinite().all()) for tensor in _tensors(self.own[name]))

    def sharing(self, name: str) -> set[str]:
        """The variables in this one's memory, itself among them."""
        return _sharing(self.own, name)

    def _is_noisy(self, name: str) -> bool:
        plain, noisy = (_tensors(scope[name]) for scope in self._wide[:2])
        return not all(map(torch.equal, plain, noisy))

    def _check_writes(self, statement: Statement, words: set[str]) -> None:
        for name in (name for name in statement.written if isinstance(self.own[name], Tensor)):
            sharing = self.sharing(name)
            if sharing != _sharing(self._wide[0], name):
                raise Unsteady("whether it writes to a view or a copy depends on a dtype")
            if any(other in sharing for other in statement.operands if other != name):
                raise Unsteady("it reads the memory that it writes to")
            if any(map(_overlaps, (self.own[other] for other in sharing))):
                raise Unsteady("it writes to memory that a view repeats")
        for name in statement.operands[1:] if words & _INDEXED_WRITES and statement.operands[2:] else ():
            index = self.own[name]
            if getattr(index, "dtype", None) == torch.int64 and index.unique().numel() < index.numel():
                raise Unsteady("it may write to one element twice")

    def _check_range(self, name: str, statement: Statement, operands: Sequence[Tensor]) -> None:
        own, wide = self.own[name], self._wide[0][name]
        if not 0 < own.numel() <= MOST_ELEMENTS or own.shape != wide.shape:
            raise Unsteady("an empty or a large result")
        # A mask may put minus infinity in front of a softmax.
        masks = "torch.inf" in statement.text or any(operand.isinf().any() for operand in operands)
        for values in (own.double(), wide.double()):
            if not ((values.abs() <= _LARGEST) | (values.isinf() & masks)).all():
                raise Unsteady("a number that is not finite, or is large")
        is_cast = not own.is_floating_point() and own.dtype != torch.bool and ".to(" in statement.text
        if is_cast and operands[0].is_floating_point() and not (operands[0].trunc() == own).all():
            raise Unsteady("a cast beyond the range of its integers")

    def _rounds(self, own: Tensor, statement: Statement, words: set[str], operands: Sequence[Tensor]) -> bool:
        if words == {"to"}:
            return not torch.equal(own.double(), operands[0].double())
        is_view = not statement.written and any(_memory(own) == _memory(other) for other in operands)
        return not (is_view or words <= _EXACT)

    def _shake(self, name: str, dtype: torch.dtype) -> None:
        self._is_coarse |= dtype in HALVES
        size = _size(self._wide[0][name]) * (torch.finfo(dtype).eps if dtype in HALVES else _FINE)
        for one, other in zip(self._wide[1::2], self._wide[2::2], strict=True):
            noise = torch.rand(size.shape, generator=self._random, dtype=torch.float64) - 0.5
            noise = (noise + noise.sign() / 2) * size
            one[name].add_(noise)
            other[name].sub_(noise)

    def _check_drift(self, name: str) -> None:
        plain, *shadows = (scope[name] for scope in self._wide)
        room = _size(plain) * (_COARSE_DRIFT if self._is_coarse else _FINE_DRIFT)
        for shadow in shadows:
            is_near = (shadow - plain).abs() <= room if plain.is_floating_point() else False
            if not ((shadow == plain) | is_near).all():
                raise Unsteady("rounding decides the result")


def is_steady(case: Case, seed: int) -> bool:
    resolve(case.function)
    program, tensors = flattened(read_source(case.function)), make_inputs(case, seed)
    if len(case.args) != len(program.parameters):
        return False
    trace, inputs = Trace(), iter(tensors)
    try:
        for name, arg in zip(program.parameters, case.args, strict=True):
            if not isinstance(arg, TensorSpec):
                return False
            trace.give(name, arg, next(inputs))
        for statement in program.statements:
            trace.run(statement)
    except Unsteady:
        return False
    return all(map(trace.is_finite, program.results)) and (
        not case.grad or has_steady_gradients(case, tensors)
    )


def has_steady_gradients(case: Case, tensors: Sequence[Tensor]) -> bool:
    """Whether they exist, are moderate, and do not jump when the inputs move, as they do at a tie."""
    random = torch.Generator().manual_seed(0)
    shifts = [torch.rand(t.shape, generator=random, dtype=torch.float64) * 2e-7 - 1e-7 for t in tensors]

    def moved(sign: int) -> list[Tensor]:
        pairs = zip(widened(tensors), shifts, strict=True)
        return [t + sign * shift if t.is_floating_point() else t for t, shift in pairs]

    try:
        pairs = zip(tensors, case.inputs, strict=True)
        own = _gradients(case, [lay_out(t, spec, torch.clone)[0] for t, (_, spec) in pairs])
        with _in_float64():
            plain, *others = (_gradients(case, moved(sign)) for sign in (0, 1, -1))
    except Exception:
        return False
    is_moderate = all((grad.abs() <= _LARGEST).all() for grad in (*own, *plain))
    gaps = ((a - b).abs() <= 1e-3 * _size(a) for other in others for a, b in zip(plain, other, strict=True))
    return is_moderate and all(gap.all() for gap in gaps)


def execute(statement: Statement, scope: Scope) -> None:
    """Only for a statement whose calls have been checked, as `resolve` does for a program."""
    exec(_code(statement.text), scope)


def _gradients(case: Case, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    leaves = [t.requires_grad_() for t, (_, spec) in zip(tensors, case.inputs, strict=True) if spec.grad]
    roots = [root for root in flatten(resolve(case.function)(*tensors)) if root.requires_grad]
    seeds = [torch.arange(1, root.numel() + 1).cos().view(root.shape).to(root.dtype) for root in roots]
    return torch.autograd.grad(roots, leaves, seeds)


@lru_cache(maxsize=64)
def _code(text: str) -> CodeType:
    return compile(text, "<program>", "exec")


@contextlib.contextmanager
def _in_float64() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with Widening():
            yield
    finally:
        torch.set_default_dtype(before)


def _size(values: Tensor) -> Tensor:
    """Of each element, but for one that has cancelled: that has the error of its neighbours."""
    size = values.double().abs().nan_to_num(0, 0)
    return size + size.clamp(max=4).mean()


def _tensors(value: Any) -> list[Tensor]:
    items = value if isinstance(value, (tuple, list)) else [value]
    return [item for item in items if isinstance(item, Tensor)]


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _sharing(scope: Scope, name: str) -> set[str]:
    memory = _memory(scope[name])
    return {other for other, value in scope.items() if isinstance(value, Tensor) and _memory(value) == memory}


def _overlaps(tensor: Tensor) -> bool:
    places = torch.arange(tensor.untyped_storage().nbytes() // tensor.element_size())
    return places.as_strided(tensor.shape, tensor.stride()).unique().numel() < tensor.numel()
