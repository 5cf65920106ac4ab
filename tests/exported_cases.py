"""Cases from the spec language, for tests of the backends that trace and of `explain`."""

from opcheck.cases.expand.specs import expand
from opcheck.core.settings import Settings
from opcheck.judge.trial import Trial
from opcheck.spec.load import parse_spec

F = "torch.nn.functional"


def written(op, *args, dtype="float32", grad=False, spec=None, call=None, **kwargs):
    """One case as a user would write it. `spec` and `call` hold further keys of the spec and of the case."""
    entry = {"args": list(args), "kwargs": kwargs, **(call or {})}
    parsed = parse_spec({"op": op, "dtypes": [dtype], "grad": grad, "cases": [entry], **(spec or {})})
    return next(iter(expand(parsed, "standard")))


def noise(*shape, **more):
    return {"shape": list(shape), "uniform": [-2, 2], **more}


def judged(case, backend):
    return Trial(case, Settings()).judge(backend)


def statuses(result):
    return {check.name: check.status for check in result.checks}
