import random
from dataclasses import replace

import pytest

from autokg.base import schema
from cbr import CbrError, Placing, Settings, next_problem
from cbr.likeness import scope, similarity

TEXT = {"kind": "multiclass", "column_types": {"text": 1}, "metric": "logloss"}


def test_scopes_load_in_order_and_unlike_tasks_stay_out(bench):
    bench.retain(bench.problem("reviews", **TEXT))
    general = bench.retain(bench.problem("prices", kind="regression")).id
    similar = bench.retain(bench.problem("churn", rows=50_000), gain=0).id
    own = [bench.retain(source=bench.source("Forest")).id, bench.retain(gain=0).id]
    assert bench.retrieved() == [own[0], similar]
    assert bench.retrieved(cases=9) == [*own, similar, general]
    assert bench.retrieved(exclude=["ships"]) == [similar, general]
    assert bench.retrieved(exclude=["churn"]) == own
    assert bench.retrieved(exclude=["ships"], min_similarity=0.99) == []


def test_marginal_relevance_prefers_a_different_idea_to_the_same_again(bench):
    same = {bench.retain(bench.problem(name)).id for name in ("a", "b")}
    source = bench.source("NeuralNet", "Scaled", hypothesis="Smooth interactions.")
    other = bench.retain(bench.problem("c", rows=4000), name="net", source=source).id
    assert set(bench.retrieved(mmr_lambda=1)) == same
    assert bench.retrieved()[1] == other


def test_the_plan_steers_the_choice(bench):
    trees = bench.retain(name="forest", source=bench.source("Forest")).id
    net = bench.retain(name="net", source=bench.source("NeuralNet")).id
    assert bench.retrieved(query="Try a neural network.", cases=1) == [net]
    assert bench.retrieved(query="Try a forest of random trees.", cases=1) == [trees]


def test_reuse_outweighs_a_raw_score(bench):
    high, low = (bench.retain(bench.problem(name), score=score).id for name, score in (("a", 0.99), ("b", 0.51)))
    assert bench.memory.find(high)[0].quality == bench.memory.find(low)[0].quality
    bench.retain(adapted_from=high, error="boom")
    assert bench.retrieved(cases=1) == [low]
    for key in "xy":
        bench.memory.record_reuse(low, key, "failure")
    assert bench.retrieved(cases=1) == [high]


def test_a_loser_is_shown_while_the_blend_uses_it(bench):
    loser = bench.retain(key="k", gain=-1).id
    for share, shown in ((0.3, [loser]), (0, [])):
        bench.memory.place({"k": Placing(0.2, share), "never stored": Placing(1)})
        assert bench.retrieved() == shown


def test_advice_lifts_winners_sinks_losers_and_trusts_more_evidence(bench):
    def tried(problem, name, standing, share):
        key = f"{problem.competition} {name}"
        decision = bench.retain(problem, name, key=key, source=bench.source(features=name.title()), gain=standing - 0.6)
        bench.memory.place({key: Placing(standing, share)})
        return decision.id

    behind = {tried(bench.problem(name), "steady", 1, 0.5) for name in "abc"}
    tried(bench.problem("a"), "lucky", 1, 0.5)
    tried(bench.problem("far", rows=10**6, metric="f1"), "distant", 1, 0.5)
    tried(bench.problem("a"), "loser", 0, 0)
    tried(bench.problem("reviews", **TEXT), "unrelated", 1, 1)
    advice = bench.opened().advise(bench.problem())
    assert [one.name for one in advice] == ["steady", "lucky", "distant", "loser"]
    assert set(advice[0].cases) == behind and advice[2].score > 0 > advice[3].score
    assert [one.name for one in bench.memory.advise(bench.problem(), ["a", "far"])] == ["steady"]


@pytest.mark.parametrize("by_variable", [True, False])
def test_the_off_switch_stops_injection_and_keeps_storing(bench, monkeypatch, by_variable):
    def injected(memory):
        return [ask(bench.problem()) for ask in (memory.retrieve, memory.advise, memory.pitfalls)]

    monkeypatch.setenv("CBR_DISABLE_RETRIEVAL", "1" if by_variable else "0")
    bench.memory = bench.opened(retrieval=by_variable)
    bench.retain()
    bench.retain(error="boom")
    assert not any(injected(bench.memory))
    monkeypatch.delenv("CBR_DISABLE_RETRIEVAL")
    assert all(injected(bench.opened()))


def test_renderings_are_whole_where_they_fit_and_never_pass_their_budget(bench):
    short, long = bench.source(), bench.source("Forest", hypothesis="```\x1b[2J" + "word " * 900)
    bench.retain(source=short)
    bench.retain(source=long)
    bench.retain(error="ValueError: " + "long " * 500)
    matches = bench.memory.retrieve(bench.problem())
    assert long.replace("\x1b", "\\x1b") in bench.memory.code(matches) and "````python" in bench.memory.code(matches)
    assert short in bench.opened(code_budget=1000).code(matches)
    assert "fit_predict" not in bench.memory.summaries(matches) and "Booster" in bench.memory.summaries(matches)
    for budget in (0, 1, 2, *random.Random(0).sample(range(3000), 40)):
        memory = bench.opened(summary_budget=budget, code_budget=budget, failure_budget=budget)
        texts = memory.summaries(matches), memory.code(matches), memory.pitfalls(bench.problem())
        assert max(map(len, texts)) <= budget


def test_a_puzzles_solver_is_not_offered_for_a_table_of_its_size(bench):
    table, puzzle = bench.problem(), bench.problem("tour", kind="puzzle")
    assert similarity(table, puzzle) < Settings().min_similarity < similarity(puzzle, bench.problem(kind="puzzle"))


def test_similarity_is_symmetric_bounded_and_blind_to_names(bench):
    rng = random.Random(0)

    def drawn():
        columns = {name: rng.randrange(9) for name in rng.sample(["number", "code", "text", "file"], rng.randrange(4))}
        return {"kind": rng.choice(["binary", "regression"]), "column_types": columns, "rows": rng.randrange(10**6)}

    for _ in range(200):
        shape = drawn()
        first, renamed, second = bench.problem("a", **shape), bench.problem("b", **shape), bench.problem("a", **drawn())
        assert 0 <= similarity(first, second) == pytest.approx(similarity(second, first), abs=1e-5)
        assert similarity(first, second) <= similarity(first, renamed) == 1


def test_the_curriculum_starts_easy_and_then_follows_experience(bench):
    waiting = [bench.problem(**TEXT), bench.problem(rows=10**6), bench.problem(rows=500)]
    assert next_problem(waiting) == 2
    assert next_problem(waiting, successes=[bench.problem("won", **TEXT)]) == 0
    assert next_problem(waiting, failures=[bench.problem("lost", rows=600)]) == 0
    assert next_problem(waiting, successes=[bench.problem("won", rows=2 * 10**6)]) == 1


def test_settings_are_a_section_of_the_config():
    assert schema.convert(Settings, {"cases": 3, "retrieval": False}, "memory") == Settings(retrieval=False, cases=3)
    with pytest.raises(CbrError, match=r"memory\.mmr_lambda"):
        Settings(mmr_lambda=7)


def test_a_competition_is_known_by_its_data_and_not_its_name(bench):
    ships = bench.problem()
    assert scope(ships, replace(ships, competition="renamed")) == "competition"
    assert scope(ships, replace(ships, data_hash="other data")) == "similar"
