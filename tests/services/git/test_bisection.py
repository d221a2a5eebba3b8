import math
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from mendline.services.git.bisection import CommitResult, bisect


def line(count):
    return {str(n): (str(n - 1),) for n in range(count)}


@given(st.integers(1, 200), st.data())
def test_each_test_finds_its_culprit_within_log2_runs(count, data):
    culprits = data.draw(st.dictionaries(st.sampled_from("abc"), st.integers(0, count - 1), min_size=1))
    runs = Counter()

    def judge(commit, tests):
        runs.update(tests)
        return {test: CommitResult.BAD if int(commit) >= culprits[test] else CommitResult.GOOD for test in tests}

    found = list(bisect(line(count), list(culprits), judge))
    assert {test: each.commits for each in found for test in each.tests} == {t: (str(c),) for t, c in culprits.items()}
    assert len(found) == len(set(culprits.values()))
    assert max(runs.values(), default=0) <= math.ceil(math.log2(count))


def test_a_merge_is_blamed_when_both_sides_are_good():
    graph = {"left": ("good",), "right": ("good",), "merge": ("left", "right"), "last": ("merge",)}
    [found] = bisect(
        graph, ["t"], lambda commit, _: {"t": CommitResult.BAD if commit == "merge" else CommitResult.GOOD}
    )
    assert found.commits == ("merge",)


def test_commits_that_cannot_run_stay_under_suspicion_only_next_to_the_first_bad_one():
    marks = (
        dict.fromkeys("0124", CommitResult.GOOD)
        | dict.fromkeys("356", CommitResult.BROKEN)
        | dict.fromkeys("789", CommitResult.BAD)
    )
    [found] = bisect(line(10), ["t"], lambda commit, _: {"t": marks[commit]})
    assert found.commits == ("5", "6", "7")
