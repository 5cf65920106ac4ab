"""Takes the work that does not shape the graph out of `torch.onnx.export`.

These reach into the exporter, so each applies only if what it replaces is there. Without them the
same graphs come out, more slowly.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import onnx_ir as ir
import torch

#: The domain of the node that stands where a translation failed. Its `error` attribute indexes the errors.
STUB_DOMAIN = "opcheck.untranslated"
_EXPORTER = "torch.onnx._internal.exporter"
_remembered: dict[Any, Any] = {}


@contextlib.contextmanager
def shortcuts() -> Iterator[list[Exception]]:
    """Yields the list that collects the errors of failed translations."""
    errors: list[Exception] = []
    replacements: list[tuple[str, str, Callable[[Any], Any]]] = [
        # Building the table of translations is most of what one export costs.
        (f"{_EXPORTER}._registration", "ONNXRegistry.from_torchlib", lambda old: staticmethod(_once(old))),
        # Looks up every composite operator again for each namespace, twice an export.
        ("torch._export.utils", "_materialize_cpp_cia_ops", _once),
        (
            f"{_EXPORTER}._core",
            "_handle_call_function_node_with_lowering",
            lambda old: _stubbing(old, errors),
        ),
        # Checks of input shapes, for a module that is only traced.
        ("torch.export._unlift", "_ok_to_generate_guards_fn", lambda old: lambda: False),
        # Source lines and stack traces for each node, which slicing drops.
        (f"{_EXPORTER}._core", "_set_node_metadata", lambda old: lambda *args: None),
        ("torch.fx.config", "do_not_emit_stack_traces", lambda old: True),
    ]
    with contextlib.ExitStack() as stack:
        for module, dotted, replace in replacements:
            *path, name = dotted.split(".")
            with contextlib.suppress(ImportError, AttributeError):
                owner = functools.reduce(getattr, path, importlib.import_module(module))
                stack.enter_context(mock.patch.object(owner, name, replace(getattr(owner, name))))
        yield errors


def forget_pending_sizes(traced: Sequence[Any]) -> None:
    """A call that raises may leave a data-dependent size unclaimed, and the next call would be blamed."""
    with contextlib.suppress(AttributeError, IndexError):
        traced[0].fake_mode.shape_env.pending_fresh_unbacked_symbols.clear()


def _once(build: Callable[..., Any]) -> Any:
    def remembered(*args: Any, **kwargs: Any) -> Any:
        key = (build, args, *kwargs.items())
        if key not in _remembered:
            _remembered[key] = build(*args, **kwargs)
        return _remembered[key]

    return remembered


def _stubbing(translate: Callable[..., None], errors: list[Exception]) -> Callable[..., None]:
    """One operator without a translation would fail its whole batch. Put a marked node in its place."""
    failed: dict[torch.fx.Node, int] = {}

    def translate_or_stub(model: Any, node: torch.fx.Node, values: dict[str, Any], **rest: Any) -> None:
        inherited = [failed[source] for source in node.all_input_nodes if source in failed]
        if not inherited:
            try:
                return translate(model, node, values, **rest)
            except Exception as error:
                errors.append(error)
        failed[node] = inherited[0] if inherited else len(errors) - 1
        stub = ir.Node(STUB_DOMAIN, "Stub", [], [ir.AttrInt64("error", failed[node])])
        rest["graph_like"].append(stub)
        values[node.name] = stub.outputs[0]

    return translate_or_stub
