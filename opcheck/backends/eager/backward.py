"""The backward pass of an eager call: once, twice over one graph, or differentiated again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from opcheck.backends.base import Refusal
from opcheck.backends.devices.host import Device
from opcheck.cases.data.tensors import lay_out, make_direction, read_back
from opcheck.core.case import Case, TensorSpec
from opcheck.core.cotangents import cotangent_spec


class BackwardPass:
    """`leaves` are the tensors to differentiate by, under their positions among the inputs."""

    def __init__(
        self,
        case: Case,
        device: Device,
        leaves: dict[int, Tensor],
        results: Sequence[Tensor],
        cotangents: Sequence[Tensor | None],
    ) -> None:
        self._case, self._device, self._leaves = case, device, leaves
        #: By position: the outputs that take part, and their cotangents on the host.
        self.roots: dict[int, Tensor] = {}
        self._hosts: dict[int, Tensor] = {}
        for index, cotangent in enumerate(cotangents):
            if cotangent is None:
                continue
            if index >= len(results) or results[index].shape != cotangent.shape:
                raise Refusal("skipped", "an output is missing or has the wrong shape")
            if (root := results[index]).requires_grad:
                self.roots[index] = root
                self._hosts[index] = cotangent if cotangent.dtype == root.dtype else cotangent.to(root.dtype)
        self._placed = {index: self._place(host) for index, host in self._hosts.items()}

    def gradients(self) -> dict[int, Tensor | None]:
        found: Sequence[Tensor | None] = [None] * len(self._leaves)
        if self.roots and self._leaves:
            roots, leaves = list(self.roots.values()), list(self._leaves.values())
            seeds = [seed for seed, _ in self._placed.values()]
            if self._case.backward == "twice":
                # Other numbers, so that a kernel cannot pass by giving its first answer again.
                others = [self._place(-host)[0] for host in self._hosts.values()]
                self._differentiate(roots, leaves, others, retain_graph=True)
            if again := self._case.backward == "second_order":
                seeds = [seed.requires_grad_() for seed in seeds]
            found = self._differentiate(roots, leaves, seeds, create_graph=again)
        return dict(zip(self._leaves, found, strict=True))

    def second_order(self, grads: dict[int, Tensor | None]) -> dict[str, Tensor]:
        """The gradients of `grads`, under the label of each input and cotangent that has one."""
        roots = {at: grad for at, grad in grads.items() if grad is not None and grad.requires_grad}
        if not roots or _is_cut(roots.values()):
            raise Refusal("unsupported", "the gradient is not differentiable")
        seeds = [self._device.upload(make_direction(at, g.shape, g.dtype)) for at, g in roots.items()]
        leaves = {self._case.inputs[at][0]: leaf for at, leaf in self._leaves.items()}
        leaves |= {f"cotangent.{index}": seed for index, (seed, _) in self._placed.items()}
        found = self._differentiate(list(roots.values()), list(leaves.values()), seeds)
        return {label: grad for label, grad in zip(leaves, found, strict=True) if grad is not None}

    def changed_cotangents(self) -> list[int]:
        """The positions of the outputs whose cotangent, or the memory around it, was written to."""
        changed = []
        for index, (seed, storage) in self._placed.items():
            host, download = self._hosts[index], self._device.download
            after, overrun = (
                (download(seed), False) if storage is None else read_back(download(storage), self._spec(host))
            )
            if overrun or not torch.equal(after, host):
                changed.append(index)
        return changed

    def _spec(self, cotangent: Tensor) -> TensorSpec:
        return cotangent_spec(self._case.cotangent, tuple(cotangent.shape), self._case.dtype)

    def _place(self, cotangent: Tensor) -> tuple[Tensor, Tensor | None]:
        return lay_out(cotangent, self._spec(cotangent), self._device.upload)

    def _differentiate(
        self, roots: list[Tensor], leaves: list[Tensor], seeds: list[Tensor], **how: bool
    ) -> Sequence[Tensor | None]:
        with self._device.running(self._case, "backward"):
            return torch.autograd.grad(roots, leaves, seeds, allow_unused=True, **how)


def _is_cut(roots: Iterable[Tensor]) -> bool:
    """Whether `once_differentiable` has left its mark. `backward()` raises there, but `grad` goes round."""
    waiting, seen = [root.grad_fn for root in roots], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            if node.name() == "torch::autograd::Error":
                return True
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions]
    return False
