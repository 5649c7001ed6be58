import pytest

from cbr.failures import Failure, signature


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("KeyError: 'Age'", "Traceback (most recent call last):\n  File 'x.py', line 3\nKeyError: 'Fare'", True),
        ("it ran past its time limit of 1m30s", "it ran past its time limit of 5.0s", True),
        ("OSError: cannot open /a/b.csv", "OSError: cannot open /c/d.csv", True),
        ("KeyError: 'Age'", "ValueError: 'Age'", False),
        ("ModuleNotFoundError: No module named 'a'", "ModuleNotFoundError: No module named 'b'", False),
    ],
)
def test_signatures(first, second, same):
    assert (signature(first) == signature(second)) == same


def test_a_group_shows_its_count_and_the_fix_that_followed(bench):
    bench.retain(key="k", error="KeyError: 'Age'", source="a = 1\nb = frame['Age']\n")
    bench.retain(error="KeyError: 'Fare'")
    assert not bench.memory.failures.record_fixes({"k": "a = 1\nb = frame['Age']\n"})
    assert bench.memory.failures.record_fixes({"k": "a = 1\nb = frame['age']\n"})
    assert not bench.memory.failures.record_fixes({"k": "something later"})
    assert bench.opened().pitfalls(bench.problem()) == (
        "- KeyError: 'Age' (2 times, as in booster)\n  Fixed by:\n    -b = frame['Age']\n    +b = frame['age']"
    )


def test_failures_of_unlike_tasks_come_only_when_their_error_is_at_hand(bench):
    error = "ValueError: empty vocabulary"
    bench.retain(bench.problem("reviews", kind="regression", column_types={"text": 1}), error=error)
    bench.retain(error="MemoryError")
    assert "vocabulary" not in bench.memory.pitfalls(bench.problem())
    assert bench.memory.pitfalls(bench.problem(), error).startswith(f"- {error}")
    assert bench.memory.pitfalls(bench.problem(), error, ["reviews", "ships"]) == ""


def test_the_last_two_hundred_are_kept(bench):
    bench.memory.failures.merge(Failure(str(n), "2001", bench.problem(), "x", "old", "") for n in range(200))
    bench.retain(error="new")
    kept = bench.memory.failures.all()
    assert (len(kept), kept[0].id, kept[-1].error) == (200, "1", "new")
