"""Ranks, medal zones, the warning about CV and the board, and the choice of the finals."""

import time

import pytest

from autokg.board import agreement, finals, research
from autokg.board.standing import Standing, medal_ranks
from autokg.views import scores

both_directions = pytest.mark.parametrize(("metric", "sign"), [("auc", 1), ("log_loss", -1)])


def rows(sign, *pairs):
    return [
        {"id": f"e{n}", "cv": sign * cv, "board": sign * board, "se": 0.01, "weights": {f"e{n}": 1.0}}
        for n, (cv, board) in enumerate(pairs)
    ]


def test_medal_zones_follow_the_number_of_teams():
    zones = {teams: list(medal_ranks(teams).values()) for teams in (50, 200, 600, 5000)}
    assert zones == {50: [5, 10, 20], 200: [10, 40, 80], 600: [11, 50, 100], 5000: [20, 250, 500]}


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rank_leaves_the_team_itself_out_and_loses_ties(sign):
    board = Standing(scores=[sign * score for score in (9, 8, 8, 8, 7, 6)], own_rank=3)
    assert [board.place(sign * score, sign)["rank"] for score in (10, 9, 8, 7.5, 7, 1)] == [1, 2, 3, 4, 5, 6]
    assert board.place(sign * 8, sign)["percentile"] == 50 and board.place(None, sign)["rank"] is None


def test_a_forecasts_error_is_not_widened_by_a_small_test_set(desk):
    desk.competition.train_rows, sent = 20 * desk.competition.test_rows, [rows(1, (11, 40))[0] | {"se": 1.3}]
    assert not agreement.warning(sent, desk.competition)
    desk.competition.validation.scheme = "time"
    assert "sign of a wrong task" in agreement.warning(sent, desk.competition)


def test_a_code_competitions_mock_up_is_not_taken_for_its_test_set(desk):
    desk.competition.train_rows, desk.competition.test_rows = 17_000, 3
    sent = [rows(1, (0.9, 0.5))[0] | {"se": 0.005}]
    assert not agreement.warning(sent, desk.competition)
    desk.competition.host["takes"] = "notebooks"
    assert "sign of a wrong task" in agreement.warning(sent, desk.competition)


@both_directions
def test_only_a_real_disagreement_is_warned_of(desk, metric, sign):
    desk.competition.metric = metric

    def warning(*pairs):
        return agreement.warning(rows(sign, *pairs), desk.competition)

    assert not warning((0.8, 0.7), (0.82, 0.72), (0.84, 0.74))
    assert not warning((0.8, 0.7), (0.82, 0.695))
    assert not warning((0.8, 0.7), (0.7, 0.6))
    assert "lost 0.05000 on the board" in warning((0.8, 0.7), (0.82, 0.65))
    assert "3 of 3 pairs" in warning((0.8, 0.7), (0.81, 0.697), (0.82, 0.694))


@both_directions
def test_the_finals_are_the_best_and_a_hedge(desk, metric, sign):
    desk.competition.metric = metric

    def chosen(sent):
        return [row["id"] for row in finals.choose(sent, desk.competition)]

    assert chosen([]) == [] and chosen(rows(sign, (0.8, 0.8))) == ["e0"]
    assert chosen(rows(sign, (0.80, 0.83), (0.85, 0.80), (0.849, 0.79))) == ["e1", "e0"]
    close = rows(sign, (0.85, 0.85), (0.849, 0.849), (0.84, 0.84), (0.7, 0.7))
    close[1]["weights"] = {"e0": 0.9, "e1": 0.1}
    assert chosen(close) == ["e0", "e2"]
    for row in close:
        row["hash"] = "of other folds"
    assert chosen(close) == ["e0", "e1"]


def test_scores_and_finals_show_it_all_without_asking_kaggle(box, desk, kaggle):
    kaggle.board = [round(0.7 - n / 1000, 3) for n in range(400)]
    research.refresh(desk.workspace, desk.settings, 1, time.time())
    desk.send(1), desk.send(2)
    kaggle.scoring_error = "Too few rows"
    desk.send(3)
    kaggle.calls.clear()

    facts = box.json("scores")
    first, second, third = facts["submissions"]
    ranks = [1 + sum(other >= row["board"] for other in kaggle.board) for row in (first, second)]
    assert [first["rank"], second["rank"], third["rank"]] == [*ranks, None] and facts["standing"]["rank"] == min(ranks)
    assert second["trend"] == ("better" if second["board"] > first["board"] else "worse")
    shown = scores.render(facts, 20)
    assert all(part in shown for part in ("0.50000 ± 0.01000", "percentile", " of 401", "3. error: Too few rows"))

    advice = box.run("finals").stdout
    assert "Best " in advice and "Hedge " in advice and "0003-guess" not in advice
    assert "Tick them on Kaggle" in advice and "/towns/submissions" in advice and kaggle.calls == []
