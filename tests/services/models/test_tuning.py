import pytest

from mendline.services.config import override
from mendline.services.models.catalog import Facts, listed_facts
from mendline.services.models.failures import read_failure
from mendline.services.models.problems import usage_problems
from mendline.services.models.tokens import offline_bound, was_cut
from mendline.services.models.tuning import reasoning_for, sizes, temperature_for
from mendline.values.errors import UsageError
from mendline.values.settings import Settings
from mendline.values.steps import Request

CODE = "class Cart:\n    def total(self):\n        return sum(item.price for item in self.items)\n\n" * 500


def test_stages_that_share_a_prefix_share_a_level_unless_the_user_says_otherwise():
    facts = listed_facts("gpt-5.4")
    levels = {stage: reasoning_for(stage, facts, Settings()) for stage in Request}
    assert [levels[stage] for stage in ("localize", "reproduce", "repair", "review")] == ["low", *["medium"] * 3]
    for given in (["review=xhigh, None"], {"review": "xhigh", "repair": "none"}):
        settings = override(Settings(), {"reasoning": given}, "a test")
        assert [reasoning_for(stage, facts, settings) for stage in (Request.REPAIR, Request.REVIEW)] == [
            "none",
            "xhigh",
        ]


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"reasoning": "hard"}, "'hard' is not a level. Give one of none, minimal"),
        ({"reasoning": "fix=high"}, "'fix' is not a stage"),
        ({"temperature": "3"}, "from 0 to 2, or default"),
    ],
)
def test_a_bad_choice_names_the_good_ones(given, remedy):
    with pytest.raises(UsageError, match=remedy):
        override(Settings(), given, "a test")


@pytest.mark.parametrize(
    ("model", "given", "expected"),
    [
        ("gpt-4o", None, [0, 0.8]),
        ("gpt-4o", "default", [None, None]),
        ("gemini/gemini-3-unlisted", None, [None, None]),
        ("ollama_chat/deepseek-r1:8b", None, [None, None]),
        ("ollama_chat/deepseek-r1:8b", 0.6, [0.6, 0.6]),
    ],
)
def test_a_model_that_thinks_keeps_its_makers_temperature(model, given, expected):
    settings = Settings(temperature=given)
    assert [temperature_for(sample, None, listed_facts(model), settings) for sample in (0, 1)] == expected


def test_the_room_for_a_reply_can_be_raised_as_far_as_the_window_allows():
    settings = Settings(reply_tokens=40_000)
    assert next(sizes(16_000, Facts(), settings)).max_tokens == 40_000
    small = next(sizes(16_000, Facts(window=32_000), settings))
    assert 8000 < small.max_tokens < 32_000 - small.allowance


@pytest.mark.parametrize(
    ("words", "seconds"),
    [("Please retry in 58.5s.", 58.5), ("Please try again in 1m2.5s.", 62.5), ("Try again in 20ms", 0.02), ("Busy", 0)],
)
def test_a_wait_is_read_from_the_providers_words(words, seconds):
    assert read_failure(429, words, frozenset()).retry_after == seconds


def test_without_a_counter_the_bound_is_well_below_the_bytes_but_not_for_rare_text():
    assert len(CODE) / 3 < offline_bound(CODE, Facts()) < len(CODE) / 2
    assert offline_bound("1234567890𠜎" * 100, Facts()) >= 1400


@pytest.mark.parametrize(("read", "cut"), [(4096, True), (3000, True), (9000, False), (40, False)])
def test_a_count_shows_a_cut_only_when_no_tokenizer_or_cache_explains_it(read, cut):
    assert was_cut(CODE, read, None) == cut


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"model": "batch:b#anthropic/claude-sonnet-4-6"}, "--batch-api"),
        ({"model": "batch:b#claude-sonnet-4-6"}, "--batch-api"),
        ({"model": "gemini/gemini-2.5-pro", "batch_api": True}, "OpenAI's or Anthropic's"),
        ({"model": "batch:b", "batch_api": True}, "leave --batch-api out"),
    ],
)
def test_a_batch_that_cannot_work_is_refused_with_the_reason(given, remedy):
    (problem,) = usage_problems(Settings(**given))
    assert remedy in problem
