"""The search for earlier calls and their shrinking, with a new kernel standing in for a new process."""

import random
from dataclasses import replace

import torch
from judging import case_of, judge

from opcheck.cases.codec import decode, encode
from opcheck.explain import facts
from opcheck.explain.finding import Failure
from opcheck.explain.sequence import SequenceShrinker
from opcheck.runner.history.search import HistorySearch, past_calls


def summed(*shape, dim=0, grad=False):
    return case_of("torch.sum", {"shape": list(shape)}, dim=dim, grad=grad)


def stale_dim(case):
    """The first `dim` that it is given for a shape stays."""
    plans = {}
    return judge(case, lambda x, dim=0: torch.sum(x, plans.setdefault(x.shape, dim)))


def test_the_search_finds_one_call_among_many_in_few_tries():
    culprit, victim, tries = summed(6, 6, dim=1), summed(6, 6), []
    past = [*(summed(n, 2) for n in range(1, 6)), culprit, *(summed(n, 3) for n in range(1, 14))]
    finding = stale_dim(replace(victim, after=(culprit,)))
    search = HistorySearch(victim, finding, lambda case: tries.append(case) or stale_dim(case))
    result, history = search.run(lambda: past_calls(past, compiles=False))
    assert (history.search, [call.case for call in history.earlier]) == ("found", [culprit.id])
    assert decode(result.call) == replace(victim, after=(culprit,)) and len(tries) <= 20


def test_a_kernel_that_fails_by_chance_gets_no_culprit():
    victim, past = summed(3), past_calls([summed(4)], compiles=False)
    wrong, right = judge(victim, lambda x, dim: x.sum(dim) + 1), judge(victim)
    found = 0
    for seed in range(200):
        draw = random.Random(seed)
        search = HistorySearch(victim, wrong, lambda _, draw=draw: draw.choice([wrong, right]))
        history = search.run(lambda: past).history
        found += history is not None and history.search == "found"
    assert found <= 3


def test_both_calls_shrink_though_they_have_to_keep_one_shape():
    earlier = (summed(5, 2), summed(23, 23, dim=1, grad=True), summed(4, 9))
    case = replace(summed(23, 23, grad=True), after=earlier)
    assert decode(encode(case)) == case
    shrinker = SequenceShrinker(case, Failure.of(stale_dim(case)).check, stale_dim, 600)
    shrinker.shrink(lambda frozen: facts.input_values(frozen, 0))
    first, last = (call.runnable() for call in shrinker.calls)
    assert (first.numel, last.numel, first.grad, last.grad) == (4, 4, False, False)
    assert stale_dim(replace(last, after=(first,))).status == "mismatch" and stale_dim(last).status == "pass"


def test_the_call_that_does_the_damage_need_not_be_the_first_that_is_needed():
    def kernel_with_a_heap(case):
        """It fails once it has had three calls, of which one was on five elements."""
        seen = []
        return judge(case, lambda x, dim: x.sum(dim) + (seen.append(len(x)) or (len(seen) > 3 and 5 in seen)))

    victim, past = summed(2), [summed(n) for n in (3, 4, 5, 6)]
    finding = kernel_with_a_heap(replace(victim, after=tuple(past)))
    history = HistorySearch(victim, finding, kernel_with_a_heap).run(lambda: past_calls(past, False)).history
    assert [call.case for call in history.earlier] == [case.id for case in past[1:]]
    assert history.cause == past[2].id
