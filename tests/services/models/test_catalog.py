import pytest

from mendline.services.models import live
from mendline.services.models.failures import one_safe_line
from mendline.services.models.problems import NO_MODEL, model_problems
from mendline.values.errors import FatalProviderError
from mendline.values.settings import Settings
from tests.services.models.asking import questions


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({}, NO_MODEL),
        ({"model": "gpt-4o"}, "Set OPENAI_API_KEY"),
        ({"model": "anthropic/claude-sonnet-4-5"}, "Set ANTHROPIC_API_KEY"),
        ({"model": "mine", "api_base": "http://127.0.0.1:1/v1"}, "Give --price"),
        ({"model": "gpt-4o", "api_base": "127.0.0.1:1"}, "not an HTTP address"),
    ],
)
def test_each_problem_comes_with_its_remedy(settings, problem):
    (found,) = model_problems(Settings(**settings))
    assert problem in found


def test_a_key_and_a_listed_price_leave_no_problem(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "set")
    assert model_problems(Settings(model="openai/gpt-4o", stage_models={"review": "batch:later"}, max_cost=1)) == []


def test_a_missing_key_stops_the_run_before_any_request(start, monkeypatch):
    sent = []
    monkeypatch.setattr(live, "send_request", lambda *arguments: sent.append(arguments))
    with pytest.raises(FatalProviderError, match="Set OPENAI_API_KEY"):
        start(model="gpt-4o").texts(questions())
    assert not sent


def test_a_providers_words_lose_their_keys_and_escapes(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "from-the-environment")
    words = "bad:\n\x1b[2J from-the-environment sk-proj-ab****yz in-address http://h/?key=AB12&x"
    line = one_safe_line(words, "http://me:in-address@h/v1")
    assert line == "bad: [2J [hidden] [hidden] [hidden] http://h/?key=[hidden]&x"
