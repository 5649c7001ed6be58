"""Hashes, scores and predictions are what the first release made of the same experiments. Entries are today's."""

import json

import pytest
from formats import golden


@pytest.mark.parametrize("case", golden.CASES)
def test_fixed_experiments_give_the_released_results(box, case):
    expected = json.loads(golden.FILE.read_text())[case]
    assert golden.observe(box, *golden.CASES[case]) == {
        name: [one if isinstance(one, str) else pytest.approx(one, rel=1e-5) for one in values]
        for name, values in expected.items()
    }
