"""The moves for predictions that are not numbers or classes, by the task file's `LAYOUT`."""

from typing import Any

from autokg.agents.autopilot.recipe import Move


def _move(name: str, hypothesis: str, model: str, arguments: dict[str, Any], **more: Any) -> Move:
    more = {"features": (), "suits": lambda profile: True, **more}
    return Move(name, hypothesis, model, arguments, **more)


# The first of each that suits the task is its baseline.
LAYOUT_MOVES = {
    "spans": (
        _move("tokens", "Each token's word, place and neighbours say whether it lies in the span.",
              "predict_spans", {}, gain=100),
        _move("boundaries", "Where a span starts and ends is a sharper question than what lies inside it.",
              "predict_spans", {"boundaries": True}, parent="tokens", gain=4, cost=1.6),
        _move("tokens_slow", "More and larger trees, at a lower learning rate, find subtler cues.",
              "predict_spans", {"rounds": 400, "learning_rate": 0.04, "params": {"num_leaves": 63}}, parent="tokens",
              family="tokens", gain=1.5, cost=3),
        _move("boundaries_slow", "The ends of spans are rare, and take more rounds at a lower learning rate.",
              "predict_spans", {"boundaries": True, "rounds": 300, "learning_rate": 0.04}, parent="boundaries",
              family="boundaries", gain=1.5, cost=4),
    ),
    "masks": (
        _move("pixels", "Colour and texture at a few scales find the coarse shape of each mask.",
              "predict_masks", {}, gain=100),
        _move("pixels_more", "More cells and more trees learn the texture better.",
              "predict_masks", {"side": 32, "samples": 150_000, "rounds": 120, "learning_rate": 0.12}, parent="pixels",
              family="pixels", gain=5, cost=2.7),
        _move("pixels_fine", "A finer grid follows outlines, and finds small objects.",
              "predict_masks", {"side": 56, "samples": 200_000, "rounds": 120, "learning_rate": 0.12}, parent="pixels",
              gain=5, cost=6),
        _move("pixels_finest", "Thin and tiny objects need nearly every pixel.",
              "predict_masks", {"side": 104, "samples": 400_000, "rounds": 200, "learning_rate": 0.08},
              parent="pixels_fine", family="pixels_fine", gain=3, cost=25),
    ),
    "tags": (
        _move("tags_by_words", "Texts with the same words have the same tags, and often spell them out.",
              "predict_tags", {}, features=('Tfidf(task, "words")',), gain=100, suits=lambda s: s.text),
        _move("tags_by_columns", "Similar rows have the same tags.",
              "predict_tags", {}, gain=8, suits=lambda s: s.mixed or not s.text),
        _move("tags_by_characters", "Character n-grams match spellings and endings that whole words miss.",
              "predict_tags", {}, features=('Tfidf(task, "characters")',), gain=3, cost=4, suits=lambda s: s.text),
        _move("tags_by_topics", "Texts on one topic have the same tags, even with few words in common.",
              "predict_tags", {}, features=("Topics(task, count=200)",), gain=3, cost=2, suits=lambda s: s.free_text),
    ),
}  # fmt: skip
