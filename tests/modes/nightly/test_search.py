from hypothesis import given
from hypothesis import strategies as st

from mendline.modes.nightly.search import minimize, necessary


@given(st.sets(st.integers(0, 19), min_size=1, max_size=4))
def test_minimize_keeps_exactly_what_is_needed(needed):
    assert set(minimize(range(20), lambda part: needed <= set(part), tries=500)) == needed


@given(st.sets(st.integers(0, 63), min_size=1, max_size=3))
def test_each_necessary_item_costs_one_bisection(needed):
    asked = []

    def holds(part):
        asked.append(part)
        return needed <= set(part)

    assert set(necessary(range(64), holds)) == needed
    assert len(asked) <= len(needed) * (6 + 1) + 2
    assert necessary(range(64), lambda _: False) == ()
