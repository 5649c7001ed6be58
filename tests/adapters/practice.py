"""A workspace that a whole round takes only seconds in."""


def init(box):
    rows = "".join(f"{number},{number * 37 % 101},{int(number * 37 % 101 > 40)}\n" for number in range(150))
    (box.base / "table.csv").write_text(f"id,size,large\n{rows}")
    box.run("init", "sizes", "--from-table", box.base / "table.csv", "--target", "large")
    # With a score in hand, round 0 builds no baseline.
    box.write("src/even.py", '"Even odds."\ndef fit_predict(train, test, task):\n    return [0.5] * len(test)\n')
    box.run("experiment", "run", "src/even.py")


def assert_round_is_done(box):
    assert "**prior**" in box.read("rounds/round_1/plan.md")
    (result,) = box.workspace.glob("models/*prior*/result.json")
    assert box.read(str(result))["status"] == "scored"
    assert "The prior is weak" in box.read("rounds/round_1/review.md")
