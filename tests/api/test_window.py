"""Keeping a long call within the model's window."""

import json

from standins.model_server import HttpError, Reply

DONE = Reply("Done.")


def noisy(number):
    return Reply(calls=[("shell", {"command": f"echo step-{number}.; printf 'row %s\\n' {{1..400}}"})], input_tokens=0)


def test_a_long_call_stays_within_the_window_and_keeps_the_task_and_the_latest_result(agent, model):
    ran = agent(model, *map(noisy, range(20)), DONE, models={model: {"context_tokens": 6000}})
    assert ran.outcome.kind == "ok"
    assert max(len(json.dumps(request.body)) for request in ran.requests) < 6000 * 3
    for number, request in enumerate(ran.requests[1:]):
        assert request.prompt.startswith("Do the task.")
        assert f"step-{number}.\nrow 1\n" in request.prompt + "".join(request.results)
    assert "step-0." in ran.requests[-1].prompt
    folds = sum("window is full" in note for note in ran.said("note"))
    assert 2 <= folds <= 10, "each fold costs the cache, so it must make room for several steps"


def test_the_providers_own_count_is_believed_over_the_estimate(agent):
    heavy = Reply(calls=[("shell", {"command": "echo hi"})], cached_tokens=190_000)
    ran = agent("opus", heavy, DONE)
    assert ran.requests[1].results == []
    assert "$ echo hi\nhi" in ran.requests[1].prompt


def test_a_window_smaller_than_was_thought_is_found(agent, model):
    left = list(map(noisy, range(8)))

    def small(request):
        if len(json.dumps(request.body)) > 15_000:
            return HttpError(400, "the request exceeds the available context size")
        return left.pop(0) if left else DONE

    ran = agent(model, small)
    assert (ran.outcome.kind, left) == ("ok", [])
    assert any("Keeping to a window" in note for note in ran.said("note"))


def test_a_server_that_takes_no_prompt_at_all_is_misconfigured(agent):
    ran = agent("opus", HttpError(400, "prompt is too long"))
    assert ran.outcome.kind == "misconfigured"
    assert "larger window" in ran.outcome.reason
    assert len(ran.requests) < 15


def test_a_task_that_cannot_fit_loses_its_middle_aloud(agent):
    ran = agent("opus", DONE, task=f"FIRST {'数据 ' * 9000} LAST", models={"opus": {"context_tokens": 4000}})
    prompt = ran.requests[0].prompt
    assert (prompt[:5], prompt[-4:]) == ("FIRST", "LAST")
    assert len(prompt.encode()) < 4000 * 3
    assert any("context_tokens" in note for note in ran.said("note"))


def test_a_history_that_the_server_rejects_is_sent_again_as_a_log(agent, model):
    ran = agent(model, noisy(0), HttpError(400, "invalid signature"), DONE)
    assert (ran.outcome.kind, ran.requests[2].results) == ("ok", [])
    assert "step-0." in ran.requests[2].prompt
