import json
import re
import subprocess
import sys

import pytest

from mendline.services.models.calls import Finish
from mendline.values.errors import ProviderError, UsageError, Waiting
from mendline.values.steps import Request
from tests.services.models.asking import filling, questions


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "batch"


@pytest.fixture
def run_round(start, folder):
    """Runs every task once. Gives the process, the finished tasks' texts and the requests now pending."""

    def run_round(tasks, asked, suffix="", **settings):
        process, finished = start(model=f"batch:{folder}{suffix}", **settings), {}
        for task in tasks:
            try:
                finished[task] = process.texts(asked, task)
            except Waiting:
                continue
        process.gateway.flush()
        return process, finished, [json.loads(line) for line in (folder / "requests.jsonl").read_bytes().splitlines()]

    return run_round


def result(request, text="a reply", model="gpt-4o-2024-08-06", output_tokens=100):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    body = {"model": model, "choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": output_tokens}}
    return {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}, "error": None}


def refusal(request, message):
    response = {"status_code": 400, "body": {"error": {"message": message}}}
    return {"custom_id": request["custom_id"], "response": response, "error": None}


def answer(folder, results, tail=b"", encoding="utf-8"):
    lines = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in results)
    (folder / "results.jsonl").write_bytes(lines.encode(encoding) + tail)


def test_requests_of_all_tasks_have_openais_form_and_stable_unique_ids(run_round):
    tasks = ["a/b", "a:b", "x" * 300, "x" * 301]
    _, finished, requests = run_round(tasks, questions(2, Request.REPRODUCE_RETRY), "#gpt-4o")
    ids = [request["custom_id"] for request in requests]
    assert (finished, len(set(ids))) == ({}, 8)
    assert all(re.fullmatch(r"[\w-]{1,64}", id) and re.search("-reproduce_retry-[01]-", id) for id in ids)
    assert requests[0] | {"custom_id": ""} == {
        "custom_id": "",
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": {
            "model": "gpt-4o",
            "messages": [{"role": "user", "content": "It breaks.\nreproduce_retry: def f(): ..."}],
            "max_completion_tokens": 8192,
            "temperature": 0,
        },
    }
    assert run_round(tasks[::-1], questions(2, Request.REPRODUCE_RETRY), "#gpt-4o")[2] == requests


def test_failed_and_torn_results_are_asked_again_and_answered_ones_are_kept(run_round, folder):
    _, _, requests = run_round(["bug"], questions(5))
    good, expired, refused, hollow, torn = requests
    lines = [
        result({"custom_id": "someone-elses"}),
        {"custom_id": expired["custom_id"], "response": None, "error": {"code": "batch_expired", "message": "Late."}},
        refusal(refused, "Overloaded."),
        {"custom_id": hollow["custom_id"], "response": {"status_code": 200, "body": {"choices": []}}},
        [],
        result(good, "naïve\u2028text"),
    ]
    answer(folder, lines, tail=json.dumps(result(torn)).encode()[:80] + b"\xc3")
    process, _, again = run_round(["bug"], questions(5))
    assert again == requests[1:]
    assert "batch_expired" in " ".join(process.notes())
    answer(folder, [*map(result, again[::-1]), refusal(refused, "Overloaded.")], encoding="utf-16")
    process, finished, left = run_round(["bug"], questions(5))
    assert (finished, left) == ({"bug": ["naïve\u2028text", *["a reply"] * 4]}, [])
    assert process.gateway.spend.usd == pytest.approx(5 * (10 * 2.5e-6 + 100 * 10e-6) / 2)


def test_results_that_cannot_be_read_are_named_before_they_are_paid_for_again(run_round, start, folder):
    first, second = map(result, run_round(["bug"], questions(2))[2])
    first["response"]["status_code"] = "200"
    answer(folder, [first], tail=f"\n{json.dumps([second])}\n{json.dumps(second)},\n".encode())
    with pytest.raises(Waiting, match="2 lines of the results could not be read, starting at line 3"):
        start(model=f"batch:{folder}").texts(questions(2), "bug")
    answer(folder, [second])
    assert run_round(["bug"], questions(2))[1] == {"bug": ["a reply"] * 2}


def test_results_are_kept_for_a_task_that_sits_a_round_out(run_round, folder):
    answer(folder, list(map(result, run_round(["one", "two"], questions())[2])))
    assert run_round(["one"], questions())[0].gateway.spend.calls == 2
    answer(folder, [])
    assert run_round(["two"], questions())[1] == {"two": ["a reply"]}


def test_a_new_run_folder_finds_results_that_are_already_there(run_round, folder):
    answer(folder, list(map(result, run_round(["bug"], questions())[2])))
    assert run_round(["bug"], questions(), out="second")[1] == {"bug": ["a reply"]}


@pytest.mark.parametrize(("price", "usd"), [(None, None), ((1e6, 1e6), 110)])
def test_an_unlisted_answering_model_has_only_the_price_given(run_round, folder, price, usd):
    (request,) = run_round(["bug"], questions())[2]
    answer(folder, [result(request, model="home-made")])
    assert run_round(["bug"], questions(), price=price)[0].gateway.spend.usd == usd


def test_an_overflow_shrinks_the_request_for_good(run_round, folder):
    (request,) = run_round(["bug"], questions(code=filling))[2]
    answer(folder, [refusal(request, "This model's maximum context length is 9 tokens.")])
    (smaller,) = run_round(["bug"], questions(code=filling))[2]
    assert smaller["body"]["messages"][0]["content"].count("code") == 8000
    answer(folder, [result(smaller)])
    assert run_round(["bug"], questions(code=filling))[1] == {"bug": ["a reply"]}


def test_a_request_that_was_refused_for_good_is_not_asked_again(run_round, folder):
    (request,) = run_round(["bug"], questions())[2]
    answer(folder, [refusal(request, "Invalid prompt.")])
    with pytest.raises(ProviderError, match=r"refused \(Invalid prompt\).* remove its line"):
        run_round(["bug"], questions())


def test_a_refused_temperature_is_left_out_next_time(run_round, folder):
    (request,) = run_round(["bug"], questions(), "#new-model")[2]
    answer(folder, [refusal(request, "Unsupported value: 'temperature'")])
    assert "temperature" not in run_round(["bug"], questions(), "#new-model")[2][0]["body"]


@pytest.mark.parametrize(("reply_tokens", "answered"), [(100, 5), (8192, 3)])
def test_a_cap_holds_requests_back_until_results_show_what_is_left(run_round, folder, reply_tokens, answered):
    tasks, finished = list("abcde"), {}
    for _ in range(4):
        tasks.reverse()
        process, finished, requests = run_round(tasks, questions(), "#gpt-4o", max_tokens=20_000)
        lengths = [request["body"]["max_completion_tokens"] for request in requests]
        assert process.gateway.spend.tokens + sum(lengths) <= 20_000
        answer(
            folder,
            [result(each, output_tokens=min(reply_tokens, most)) for each, most in zip(requests, lengths, strict=True)],
        )
    assert (len(finished), list(finished.values()).count(["a reply"])) == (5, answered)


def test_a_capped_request_is_not_written(start, folder):
    process = start(model=f"batch:{folder}", max_cost=0.0001)
    assert process.asker().ask(questions())[0].finish is Finish.CAPPED
    process.gateway.flush()
    assert (folder / "requests.jsonl").read_bytes() == b""


def test_two_models_cannot_share_a_file(start, folder):
    with pytest.raises(UsageError, match="only one model"):
        start(model=f"batch:{folder}#a", stage_models={"review": f"batch:{folder}#b"})


def test_only_a_hosted_model_imports_litellm(start, serve, tmp_path):
    script = """
import sys
from pathlib import Path
from mendline.services.models.gateway import Gateway
from mendline.services.models.calls import Question
from mendline.services.models.problems import model_problems
from mendline.services.store.run import open_run
from mendline.services.store.trace import Trace
from mendline.values.errors import Waiting
from mendline.values.settings import Settings
from mendline.values.steps import Request
from mendline.values.task import Budget

stages = {"repair": "batch:b", "review": "replay:."}
settings = Settings(model="m", api_base=sys.argv[1], price=(1, 1), stage_models=stages, prompts="templates")
model_problems(settings)
with open_run(Path("run"), settings, "fix") as run:
    folder = run.task("bug")
    asker = Gateway(settings, run).asker(Budget(cost=1), folder, Trace(folder), {"objective": ""})
    try:
        asker.ask([Question(stage, 0, lambda _: {"code": ""}) for stage in map(Request, ("setup", *stages))])
    except Waiting:
        print("litellm" in sys.modules)
"""
    server = serve()
    assert subprocess.check_output([sys.executable, "-c", script, server.url], cwd=tmp_path, text=True) == "False\n"
    assert len(server.answered) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_torn_inside_a_character_keeps_its_other_replies_intact(run_round, folder, encoding):
    (request,) = run_round(["bug"], questions())[2]
    line = json.dumps(result(request, "“naïve”"), ensure_ascii=False)
    (folder / "results.jsonl").write_bytes(f'{line}\n{{"custom_id": "é'.encode(encoding)[:-1])
    assert run_round(["bug"], questions())[1] == {"bug": ["“naïve”"]}
