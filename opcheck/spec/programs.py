"""A spec's `program`, which stands in place of `op`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from opcheck.core.programs.model import Program
from opcheck.core.programs.syntax import BadProgram, calls_in, read_body
from opcheck.errors import NotAnOperator, did_you_mean
from opcheck.spec.fields import Field
from opcheck.spec.model import WrittenCase
from opcheck.spec.names import check_operator_name

PROGRAM_KEYS = ("program", "dynamic")
#: All that such a spec may have, and all that its calls may.
_SPEC_KEYS = (*PROGRAM_KEYS, "name", "dtypes", "grad", "exact", "traits", "tolerance", "cases")
_NOT_IN_CALLS = ("op", "init", "state", "form", "reference", "large")


def read_program(keys: Mapping[str, Field]) -> Program | None:
    if "program" not in keys:
        if "dynamic" in keys:
            raise keys["dynamic"].error("'dynamic' is about a 'program', and this spec has none")
        return None
    for key in keys:
        if key not in _SPEC_KEYS:
            hint = "; give its inputs under 'cases'" if key in ("args", "kwargs", "matrix") else ""
            raise keys[key].error(f"a spec with a 'program' takes no {key!r}{hint}")
    field = keys["program"]
    if not (keys.get("cases") and keys["cases"].items()):
        raise field.error("a 'program' needs 'cases', which give its inputs")
    if not isinstance(field.value, str):
        raise field.expected("lines of Python, below `program: |`")
    try:
        program = read_body(field.value)
        check_calls(field.value)
    except BadProgram as error:
        # A block's text starts on the line after its key.
        line = field.line and field.line + (error.line if "\n" in field.value else 0)
        raise field._replace(line=line).error(str(error)) from None
    return program


def check_calls(text: str) -> None:
    """Raise `BadProgram` for a call that is no operator of torch's, as far as its name can tell."""
    for name, line in calls_in(text):
        try:
            check_operator_name(name)
        except NotAnOperator as error:
            raise BadProgram(str(error), line) from None
        if re.match(r"torch\.(nn\.[A-Z]|ops\.(?!aten\.))", name):
            raise BadProgram(f"a program calls torch's own functions, and {name} is none", line)


def with_parameters(program: Program, entry: Field, calls: Iterable[WrittenCase]) -> list[WrittenCase]:
    """The calls of an entry under `cases`, with an argument for each parameter, in their order."""
    after = entry.mapping().get("after")
    for call in (entry, *(after.items() if after else ())):
        for key, field in call.mapping().items():
            if key in _NOT_IN_CALLS:
                raise field.error(f"a call of a 'program' takes no {key!r}")

    def bound(call: WrittenCase) -> WrittenCase:
        given, wanted = call.arguments, program.parameters
        takes = f"the program takes {', '.join(wanted) or 'nothing'}"
        for name in given.kwargs:
            if name not in wanted:
                raise given.origins[name].error(f"{takes}, and no {name}{did_you_mean(name, wanted)}")
        rest = wanted[len(given.args) :]
        if len(given.args) > len(wanted) or not set(rest).issuperset(given.kwargs):
            raise entry.error(f"{takes}, and this case gives it more")
        for name in rest:
            if name not in given.kwargs:
                raise entry.error(f"{takes}, and this case gives no {name}")
        args = (*given.args, *(given.kwargs[name] for name in rest))
        after = tuple((op, bound(earlier)) for op, earlier in call.after)
        return replace(call, arguments=replace(given, args=args, kwargs={}, origins={}), after=after)

    return list(map(bound, calls))
