import json
from pathlib import Path

import pytest

from cbr import CATEGORIES, CbrError, Finding, Knowledge, Settings

PATH = Path("knowledge_base.json")


@pytest.mark.parametrize(
    ("first", "second", "new"),
    [
        ("Target encoding helps the booster.", "  target-encoding really helped a booster", False),
        ("Depth 6 gains 0.002", "Depth 6 gains 0.003", True),
        ("The gain is 0.002", "The gain is -0.002", True),
        ("Age leaks the target on most of the later rows", "Fare leaks the target on most of the later rows", True),
        ("Drop column A", "Drop column", True),
        ("Trees beat nets", "Nets beat trees", True),
        ("Scaling does help", "Scaling doesn't help", True),
        ("年齢が効く", "運賃が効く", True),
    ],
)
def test_duplicates(first, second, new):
    knowledge = Knowledge(PATH)
    assert knowledge.add("insights", first)
    assert knowledge.add("insights", second) == new
    assert len(knowledge.findings()["insights"]) == 1 + new


def test_a_duplicate_adds_its_evidence_and_the_file_keeps_the_templates_form():
    template = Path(__file__).parents[2] / "templates" / "workspace" / PATH
    PATH.write_bytes(template.read_bytes())
    for number, evidence in enumerate(["0001-a", "0002-b", "0001-a"], 1):
        Knowledge(PATH).add("failed", "Nets overfit.", number, evidence)
    assert Knowledge(PATH).findings()["failed_approaches"] == [Finding("Nets overfit.", 1, ["0001-a", "0002-b"])]
    assert list(json.loads(PATH.read_text())) == list(json.loads(template.read_text()))


def test_a_rendering_gives_every_category_a_turn_within_the_budget(monkeypatch):
    knowledge = Knowledge(PATH, Settings(knowledge_budget=300))
    knowledge.add("insights", "Cabins matter.")
    for number in range(20):
        knowledge.add("insights", f"Finding {number}.", number)
    for category in CATEGORIES[1:]:
        knowledge.add(category, f"One of the {category}.")
    text = knowledge.render()
    assert len(text) <= 300 and "Finding 19" in text and "notebooks" in text and "Cabins" not in text
    assert "Cabins" in knowledge.render("the cabin")
    monkeypatch.setenv("CBR_DISABLE_RETRIEVAL", "1")
    assert knowledge.render() == "" and knowledge.add("papers", "Still stored.")


@pytest.mark.parametrize(
    ("content", "left"), [("{", []), ('{"version": 1, "papers": 3, "forum": [{}, {"text": "Sound."}]}', ["Sound."])]
)
def test_damage_is_set_aside_and_sound_findings_stay(content, left):
    PATH.write_text(content)
    warnings = []
    Knowledge(PATH, warn=warnings.append).add("forum", "New.")
    assert [one.text for one in Knowledge(PATH, warn=warnings.append).findings()["forum"]] == [*left, "New."]
    assert len(warnings) == 1 and str(PATH) in warnings[0]
    assert [aside.read_text() for aside in Path().glob("*.damaged-*")] == [content]


def test_a_newer_file_is_refused_and_left_alone():
    PATH.write_text('{"version": 2}')
    with pytest.raises(CbrError, match=r"knowledge_base\.json has format version 2"):
        Knowledge(PATH).add("forum", "New.")
    assert PATH.read_text() == '{"version": 2}'
