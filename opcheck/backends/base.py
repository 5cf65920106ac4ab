"""What a backend is given, and what it gives back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from opcheck.backends.faults import is_fault
from opcheck.core.case import Case
from opcheck.core.tracebacks import user_traceback
from opcheck.report.model import BackendInfo

if TYPE_CHECKING:
    from torch import Tensor


class Refusal(Exception):
    """A backend did not compute the result, and says why."""

    #: Where in the user's code an error came from, once `detached` has written that down.
    traceback = ""

    def __init__(self, status: Literal["unsupported", "fallback", "error", "skipped"], reason: str) -> None:
        super().__init__(status, reason)
        self.status, self.reason = status, reason

    def detached(self, error: BaseException | None = None) -> Refusal:
        """A copy that holds no frame, and so no tensor. `error` is what was raised, if not this itself."""
        copy = Refusal(self.status, self.reason)
        copy.traceback = self.traceback
        if self.status == "error" and not self.traceback:
            copy.traceback = user_traceback(self if error is None else error)
        return copy

    @property
    def blames_arguments(self) -> bool:
        """Whether this is how a backend declines an invalid call, and not a fault that the call set off."""
        return self.status == "error" and not is_fault(self.reason)

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Call:
    case: Case
    #: Contiguous host tensors in the order of `case.inputs`. They are shared: never write to them.
    tensors: Sequence[Tensor]
    #: One for each output, None where that output takes no part. None as a whole: no backward pass.
    cotangents: Sequence[Tensor | None] | None = None
    #: For the "out" form: shape and dtype of each `out=` tensor, as tensors on the meta device.
    out: Sequence[Tensor] = ()
    #: For a random operator: what torch's generators are seeded with first. None leaves them as they are.
    seed: int | None = None


class Variant(NamedTuple):
    """A large tensor with just one of its repeated blocks. On the meta device if its shape is wrong."""

    tensor: Tensor
    #: How many blocks it stands for, and which is the first of them.
    blocks: int
    #: A tensor, with a number for each element, if it only bounds those blocks from one side.
    place: int | Tensor


class Variants(NamedTuple):
    """For each large tensor, the small ones that between them hold all of its values."""

    outputs: list[list[Variant]]
    grads: list[list[Variant]]
    inputs: list[list[Variant]]


@dataclass
class Outcome:
    """Host tensors, in the dtype that the backend gave them."""

    outputs: list[Tensor]
    #: One for each input, None where it has no gradient; or why the backward pass did not run.
    grads: list[Tensor | None] | Refusal | None = None
    #: The inputs as the call left them. None if the backend cannot write to them.
    inputs: list[Tensor] | None = None
    #: For "inplace" and "out": whether the result is the tensor that was to be written. None if unknown.
    returned_target: bool | None = None
    #: Labels of the inputs whose surrounding memory was written to.
    overrun: list[str] = field(default_factory=list)
    #: What a reader should know about how it ran, such as "float16 ran as float32".
    notes: list[str] = field(default_factory=list)
    #: For gradients that went through a trace: runs that trace on torch's own kernels. If the judge
    #: rejects its result too, the trace is at fault and not the backend.
    traced_grads: Callable[[], list[Tensor | None]] | None = None
    #: For each output that shares memory with an input, by its position: that input's label.
    views: dict[int, str] = field(default_factory=dict)
    #: For each output that shares memory with an earlier one, by its position: that output's position.
    shared: dict[int, int] = field(default_factory=dict)
    #: The positions of the outputs, and the labels of the gradients, that a later call wrote over.
    reused: list[int | str] = field(default_factory=list)
    #: Whether the function that ran is the user's own, on the host, and also the case's reference.
    is_own_reference: bool = False
    #: Outputs and gradients that the same call also gave, when its memory held something else beforehand.
    alternatives: list[tuple[list[Tensor], list[Tensor | None] | Refusal | None]] = field(
        default_factory=list
    )
    #: For a `GrownCase`, all that it gave.
    variants: Variants | None = None
    #: Whether torch's autograd ran it, with the memory and the backward pass that the case describes. What
    #: follows is only looked at then.
    is_eager: bool = False
    #: The strides of each output that is not contiguous, by its position.
    strides: dict[int, Sequence[int]] = field(default_factory=dict)
    #: The positions of the outputs that the backward pass changed, and of those whose cotangent it changed.
    changed_outputs: list[int] = field(default_factory=list)
    changed_cotangents: list[int] = field(default_factory=list)
    #: For a case of the second order: the gradients of `grads`, under the labels of the inputs and
    #: `cotangent.N`; or why there are none.
    second_grads: dict[str, Tensor] | Refusal | None = None
    #: For a call with a seed: whether it drew from torch's generators.
    drew: bool = False


class Backend(ABC):
    """Runs calls inside a worker process. A constructor raises `BackendUnavailable` if it cannot."""

    info: BackendInfo
    #: True for torch's own CPU kernels, whose answer cannot serve as their own excuse.
    is_yardstick: bool = False
    #: False on hardware that saturates where IEEE arithmetic gives infinities and NaN.
    has_non_finite: bool = True
    #: Whether `run` makes the large call that a `GrownCase` stands for.
    grows_cases: bool = False
    #: Whether it runs an exported graph: its inputs have no layouts, and its backward pass is opcheck's own.
    exports: bool = False
    #: Whether it does what a case's `dynamic` asks for.
    has_dynamic_shapes: bool = False
    #: Set once results from this process can no longer be trusted. The worker is then replaced.
    spent: bool = False

    def prepare(self, cases: Sequence[Case], seed: int) -> None:  # noqa: B027
        """Export or compile a batch ahead of `run`. Only a speed-up: `run` must work without it."""

    @abstractmethod
    def run(self, call: Call) -> Outcome:
        """Run the call afresh, forward and backward, or raise `Refusal`."""
