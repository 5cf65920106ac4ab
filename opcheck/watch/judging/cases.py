"""A message as cases with their tensors, and what the judge has to know about ATen's operators."""

from __future__ import annotations

import marshal
import math
import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from msgspec import structs
from torch import Tensor

from opcheck.core import dtypes
from opcheck.core.case import Arg, Case, Constant, Data, TensorSpec
from opcheck.core.contract import Contract
from opcheck.core.layouts import dense_strides
from opcheck.core.traits import Traits
from opcheck.errors import CannotJudge
from opcheck.spec.load import builtin_suites, builtin_traits, load_specs
from opcheck.spec.model import TORCH_NAMES
from opcheck.watch import wire
from opcheck.watch.news import Known

#: The kind of data of a tensor that is in hand. It is never drawn.
SEEN = Data("seen")
#: Bytes of a signature with more than a dozen tensors or so.
_LONG = 1024
#: They move each element or set it, but have no tag that says so.
_PER_ELEMENT = re.compile(r"copy|_to_copy|clone|fill|zero|(zeros|ones|full)_like|masked_fill")
#: They move or select too, and the catalog knows them by other names.
_EXACT = re.compile(rf"{_PER_ELEMENT.pattern}|index|(slice|select)_backward|constant_pad_nd|scalar_tensor")
_SEVERAL_ANSWERS = re.compile(r"_?linalg_(svd|eigh?|eigvals|qr|lu|(lu|ldl)_factor_ex|lstsq)|geqrf|svd|qr")
#: How many outputs count. The others are workspace for the backward pass, which a device fills as it likes.
_LEADING = {
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only", "_ctc_loss", "log_sigmoid_forward"), 1),
    **dict.fromkeys(("_linalg_det", "_linalg_solve_ex", "multilabel_margin_loss_forward"), 1),
    "_linalg_slogdet": 2,
}


@dataclass(frozen=True, eq=False)
class Kind:
    """What the calls of one signature, or of one position in its lists, have in common."""

    case: Case
    #: Which of the message's inputs are this case's.
    inputs: tuple[int, ...]
    #: The positions of the inputs that it may write to, besides the target of an in-place call.
    updated: tuple[int, ...]
    #: How many outputs count; None for all.
    leading: int | None


@dataclass
class Seen:
    """One call, with tensors that lie in the shared buffer and are not to be written to."""

    kind: Kind
    tensors: list[Tensor]
    outputs: list[Tensor]
    #: By position, the inputs that have other values afterwards.
    changed: dict[int, Tensor]


class Reader:
    """Raises `CannotJudge` for a call that no case can stand for."""

    def __init__(self, memory: Any, known: dict[str, Known]) -> None:
        self._bytes, self._known = torch.frombuffer(memory, dtype=torch.uint8), known
        self._views: dict[str, Tensor] = {}
        # An optimiser's signatures are long, and new in each step.
        self._short, self._long = (lru_cache(maxsize=most)(self._kinds_of) for most in (4096, 32))

    def read(self, message: wire.Message) -> tuple[Seen, list[Seen]]:
        """The whole call, and its parts: one for each position in its lists, or else itself."""
        kinds = self._short if len(message.signature) < _LONG else self._long
        forms, whole, parts = kinds(message.signature)
        tensors = [self._tensor(form, stored) for form, stored in zip(forms, message.inputs, strict=True)]
        outputs = [self._tensor(wire.Form(*form), stored) for form, stored in message.outputs]
        changed = {at: self._tensor(forms[at], stored) for at, stored in message.changed}
        seen = Seen(whole, tensors, outputs, changed)
        if not parts or len(outputs) != len(parts):
            return seen, [seen]
        return seen, [
            Seen(
                part,
                [tensors[at] for at in part.inputs],
                [output],
                {position: changed[at] for position, at in enumerate(part.inputs) if at in changed},
            )
            for part, output in zip(parts, outputs, strict=True)
        ]

    def _tensor(self, form: wire.Form, stored: wire.Stored) -> Tensor:
        if form.dtype not in self._views:
            self._views[form.dtype] = self._bytes.view(getattr(torch, _dtype(form.dtype)))
        memory, (offset, is_packed) = self._views[form.dtype], stored
        if offset == wire.UNREAD:
            # Pages that nobody writes to cost nothing, and are read faster than one repeated element.
            zeros = np.zeros(max(math.prod(form.shape), 1) * memory.element_size(), np.uint8)
            memory, offset, is_packed = torch.from_numpy(zeros).view(memory.dtype), 0, True
        strides = _dense(form.shape) if is_packed else form.strides
        return memory.as_strided(form.shape, strides, offset // memory.element_size())

    def _kinds_of(self, data: bytes) -> tuple[list[wire.Form], Kind, list[Kind]]:
        signature, forms = wire.Signature(*marshal.loads(data)), list[wire.Form]()

        def converted(arg: Any) -> Arg:
            if isinstance(arg, list):
                forms.append(wire.Form(*arg))
                # Its data says which of the message's inputs it is, until the lists are taken apart.
                return replace(_spec(forms[-1]), data=Data(SEEN.kind, (len(forms) - 1,)))
            if isinstance(arg, bytes):
                return Constant(arg.decode() if arg.decode() in TORCH_NAMES else _dtype(arg.decode()))
            return tuple(map(converted, arg)) if isinstance(arg, tuple) else arg

        args, kwargs = converted(signature.args), {k: converted(v) for k, v in signature.kwargs.items()}
        count = len(args[0]) if signature.on_lists else 0
        parts = [tuple(wire.narrowed(arg, count, [at]) for arg in args) for at in range(count)]
        whole = self._kind(signature, args, kwargs, forms, is_part=False)
        return forms, whole, [self._kind(signature, part, kwargs, forms, is_part=True) for part in parts]

    def _kind(
        self, signature: wire.Signature, args: Any, kwargs: Any, forms: list[wire.Form], is_part: bool
    ) -> Kind:
        library, name, _ = signature.op.split(".")
        op = f"torch.ops.{signature.op}"
        known = self._known.get(f"{library}.{name}") or _builtin(signature.op, is_part)
        if known.reference is None and library != "aten":
            raise CannotJudge("it is a custom operator with no reference; a --spec can name one")
        if _SEVERAL_ANSWERS.fullmatch(name):
            raise CannotJudge("its factors have more than one right value")
        # Without its `out`, the call is that of another overload.
        function = op.rpartition(".")[0] if signature.out else op
        case = Case("", function, function, "", args, kwargs, reference=known.reference)
        inputs = tuple(spec.data.params[0] for _, spec in case.inputs)
        specs = [replace(spec, data=SEEN) for _, spec in case.inputs]
        is_in_place = bool(inputs) and forms[inputs[0]].is_written and name.endswith("_")
        case = replace(
            case.with_inputs(specs),
            dtype=(dtype := _dtype_of(specs, kwargs)),
            form="inplace" if is_in_place else "out" if signature.out == ("out",) else "plain",
            traits=_traits_of(known.traits, signature),
            tolerance=known.tolerances.get(dtype) or known.tolerances.get("*"),
            contract=Contract(products=signature.products) if signature.products else None,  # type: ignore[arg-type]
        )
        if case.traits.dtype_defaults and library == "aten":
            # The oracle fills those in by name.
            case = replace(
                case, args=case.args[:1], kwargs=dict(list(arguments_of(signature.op, case).items())[1:])
            )
        updated = (at for at, own in enumerate(inputs) if forms[own].is_written and at not in case.targets)
        return Kind(case, inputs, tuple(updated), _LEADING.get(name))


def arguments_of(op: str, case: Case) -> dict[str, Any]:
    """The arguments that an ATen operator was given, by name."""
    names = (argument.name for argument in overload_of(op)._schema.arguments)
    return dict(zip(names, case.args, strict=False)) | case.kwargs


@cache
def overload_of(op: str) -> Any:
    library, name, overload = op.split(".")
    try:
        return getattr(getattr(getattr(torch.ops, library), name), overload)
    except AttributeError:
        raise CannotJudge(f"opcheck's own torch, {torch.__version__}, has no such operator") from None


@cache
def _builtin(op: str, is_part: bool) -> Known:
    library, name, _ = op.split(".")
    if library != "aten":
        found = _references().get(name) if library in ("npu", "atb") else None
        return found or Known(None, Traits())
    bare = name.removeprefix("_foreach_").removesuffix("_")
    on_lists = name.startswith("_foreach_")
    traits = builtin_traits(f"torch.ops.{op}") or Traits(exact=bool(_EXACT.fullmatch(bare)))
    if on_lists:
        packet = getattr(torch.ops.aten, bare, None)
        tags = [tag for each in packet.overloads() for tag in getattr(packet, each).tags] if packet else []
    else:
        tags = overload_of(op).tags
    is_elementwise = (torch.Tag.pointwise in tags and bare != "max") or bool(_PER_ELEMENT.fullmatch(bare))
    is_elementwise &= is_part or not on_lists
    # `max(a, b)` is another operator than the `max` of the catalog, and a loss does not always line up.
    traits = structs.replace(
        traits, elementwise=is_elementwise, formula=traits.formula if is_elementwise else None
    )
    found = _references().get(name) if name.startswith(("_fused_", "_amp_")) or name.endswith("_mm") else None
    return Known(found.reference if found else None, traits)


@cache
def _references() -> dict[str, Known]:
    specs = load_specs(suites=builtin_suites())
    return {s.op.rpartition(".")[2]: Known(s.reference, s.traits) for s in specs if s.reference}


def _traits_of(traits: Traits, signature: wire.Signature) -> Traits:
    """An argument can make another operator of it."""
    _, name, overload = signature.op.split(".")
    adds_up = (name.startswith("index_put") and signature.args[3:4] == (True,)) or "reduce" in overload
    return structs.replace(
        traits,
        scaled=True,
        exact=traits.exact and not adds_up,
        steps=traits.steps or signature.kwargs.get("rounding_mode") is not None,
    )


def _dtype_of(specs: list[TensorSpec], kwargs: dict[str, Any]) -> str:
    """The one that it is asked for, or that of its first input with fractions, or of its first."""
    asked = [kwargs["dtype"].name] if isinstance(kwargs.get("dtype"), Constant) else []
    given = [spec.dtype for spec in specs]
    return next(iter([*asked, *filter(dtypes.differentiable, given), *given]), "float32")


def _spec(form: wire.Form) -> TensorSpec:
    spec = TensorSpec(form.shape, _dtype(form.dtype), SEEN, npu_format=form.npu_format)
    pairs = zip(form.shape, form.strides, _dense(form.shape), strict=True)
    if 0 in form.shape or all(size == 1 or stride == dense for size, stride, dense in pairs):
        return spec
    if len(form.shape) == 4 and form.strides == dense_strides(form.shape, (0, 2, 3, 1)):
        return replace(spec, layout="channels_last")
    return replace(spec, layout="strided", strides=form.strides)


def _dtype(name: str) -> str:
    if name not in dtypes.ALL:
        raise CannotJudge(f"opcheck has no dtype {name}")
    return name


@lru_cache(maxsize=4096)
def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    return dense_strides([max(size, 1) for size in shape], range(len(shape)))
