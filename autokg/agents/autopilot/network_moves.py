"""The moves with pretrained networks. Each takes the largest encoder that the time and the machine allow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from autokg.agents.autopilot.moves import RAMPED, SERIES, TABLE
from autokg.agents.autopilot.recipe import Move, TaskProfile
from autokg.agents.autopilot.workload import Workload
from autokg.toolkit.registry import PARTS, TABICL_REGRESSOR

# Fine-tuning usually gains far more than another model of a table does. A second, larger network adds less.
_FIRST_GAIN, _LATER_GAIN = 100, 12
# A longer one is no less urgent for being long.
_USUAL_SECONDS = 1800
# The most of the time that frozen features may take, and that a fine-tuning may spend on predicting.
_FROZEN_SHARE, _PREDICTING_SHARE = 0.25, 0.35
# A step of training costs this many forward passes, and a fold these seconds to load its libraries.
_TRAINING_COST, _START_SECONDS = 3.2, 8
# On a large table, this many examples are enough, and with fewer than that many a network is not worth its time.
_ENOUGH_EXAMPLES, _FEWEST_EXAMPLES = 200_000, 20_000
_SMALL_TABLE, _NARROW_TABLE = 10_000, 100


@dataclass(frozen=True)
class Encoder:
    name: str
    model: str
    # Of a forward pass: for a token, for 128 x 128 pixels, or for a second of sound.
    gflop: float
    # The share of the usual epochs after which it is ahead of the smaller ones.
    epoch_share: float = 1

    @property
    def move_name(self) -> str:
        return f"finetuned_{self.name}"


# Each from the smallest to the largest.
_ENGLISH = (
    Encoder("minilm", "sentence-transformers/all-MiniLM-L6-v2", 0.026),
    Encoder("minilm12", "sentence-transformers/all-MiniLM-L12-v2", 0.052),
    Encoder("roberta", "FacebookAI/roberta-base", 0.18),
)
_MULTILINGUAL = (
    Encoder("multilingual", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 0.052),
    Encoder("xlm_roberta", "FacebookAI/xlm-roberta-base", 0.18),
)
_SECOND_ENGLISH = (
    Encoder("e5", "intfloat/e5-small-v2", 0.052),
    Encoder("mpnet", "sentence-transformers/all-mpnet-base-v2", 0.18),
)
_RESNETS = (Encoder("resnet18", "microsoft/resnet-18", 1.2), Encoder("resnet50", "microsoft/resnet-50", 3.2))
_DINO = Encoder("dino", "facebook/dinov2-small", 3.8, epoch_share=0.15)
_FOR_IMAGES = (_RESNETS[0], _DINO, Encoder("dino_base", "facebook/dinov2-base", 14.5))
_WHISPERS = (
    Encoder("whisper_tiny", "openai/whisper-tiny", 0.9),
    Encoder("whisper_base", "openai/whisper-base", 2.2),
    Encoder("whisper_small", "openai/whisper-small", 9.5),
)


@dataclass
class Means:
    """What the moves are fitted to."""

    profile: TaskProfile
    workload: Workload
    test_rows: int
    folds: int
    # That one experiment may take, and the machine's GFLOP in each.
    seconds: float
    speed: float

    @property
    def pixels(self) -> float:
        """Of an image as a network is shown it, in units of 128 x 128."""
        return (min(max(self.workload.side, 64), 224) / 128) ** 2

    @property
    def is_mainly_text(self) -> bool:
        return bool(self.workload.texts) and (self.profile.mostly_text or self.profile.pairs_of_texts)


@dataclass
class Tuning:
    """The fine-tuning that suits a task."""

    part: str
    hypothesis: str
    encoders: tuple[Encoder, ...]
    # An example's tokens, pixels or seconds.
    size: float
    # The epochs that get most of the gain, and those that the part takes where time is no object.
    enough: float
    most: float

    def seconds(self, means: Means, encoder: Encoder, examples: float, folds: int) -> float:
        passes = _TRAINING_COST * examples + means.test_rows + means.profile.rows / 5
        return folds * (_START_SECONDS + passes * self.size * encoder.gflop / means.speed)

    def has_enough_time(self, means: Means, encoder: Encoder, folds: int) -> bool:
        examples = encoder.epoch_share * min(self.enough * 0.8 * means.profile.rows, _ENOUGH_EXAMPLES)
        return self.seconds(means, encoder, examples, folds) <= means.seconds

    def is_worthwhile(self, means: Means, folds: int) -> bool:
        examples = min(self.enough / 3 * 0.8 * means.profile.rows, _FEWEST_EXAMPLES)
        predicting, whole = (self.seconds(means, self.encoders[0], count, folds) for count in (0, examples))
        return predicting <= _PREDICTING_SHARE * means.seconds and whole <= means.seconds

    def needs_holdout(self, means: Means) -> bool:
        return means.folds > 1 and not self.has_enough_time(means, self.encoders[0], means.folds)


def tuning(means: Means) -> Tuning | None:
    profile, load = means.profile, means.workload
    languages = _ENGLISH if load.is_english else _MULTILINGUAL
    if profile.layout == "masks" and load.side:
        why = "A U-Net on a pretrained encoder sees whole shapes, where trees see only texture."
        return Tuning("FineTunedMasks", why, _RESNETS, 1.4 * max(means.pixels, 0.56), 20, 150)
    if profile.layout == "spans":
        why = "A pretrained encoder reads each word in its context, and learns where spans start and end."
        return Tuning("FineTunedSpans", why, languages, max(load.tokens, 8), 1.3, 5)
    if profile.series or profile.positions or (profile.opaque and profile.layout != "tags"):
        return None
    if load.side:
        why = "A network that is fine-tuned on these images learns the details that tell them apart."
        return Tuning("FineTunedImages", why, _FOR_IMAGES, means.pixels, 10, 90)
    if load.seconds:
        why = "An audio encoder that is fine-tuned on these clips learns what tells them apart."
        return Tuning("FineTunedAudio", why, _WHISPERS, load.seconds, 3, 15)
    if means.is_mainly_text:
        why = "An encoder that is fine-tuned on these texts learns what in their meaning the target depends on."
        return Tuning("FineTunedText", why, languages, load.tokens, 2.5, 6)
    return None


def fine_tuned(means: Means, tried: set[str], is_usable: Callable[[Encoder], bool]) -> Iterator[Move]:
    """One move at most: the largest usable encoder that has time enough, if no larger one has been tried."""
    if not (plan := tuning(means)) or not plan.is_worthwhile(means, means.folds):
        return
    smallest, *larger = plan.encoders
    affordable = [smallest, *(one for one in larger if plan.has_enough_time(means, one, means.folds))]
    # Where none is usable, the move is still made, so that its download is reported and tried again.
    encoder = ([one for one in affordable if is_usable(one)] or affordable)[-1]
    done = [one for one in plan.encoders if one.move_name in tried and (one == encoder or is_usable(one))]
    if all(one.gflop < encoder.gflop for one in done):
        gain = _LATER_GAIN if done else _FIRST_GAIN
        seconds = min(means.seconds, plan.seconds(means, encoder, plan.most * 0.8 * means.profile.rows, means.folds))
        arguments, gain = {"model": encoder.model}, round(gain * max(1, seconds / _USUAL_SECONDS))
        yield Move(
            encoder.move_name, plan.hypothesis, plan.part, arguments, (), gain=gain, seconds=seconds, is_final=True
        )


def frozen(means: Means) -> Iterator[Move]:
    profile, load = means.profile, means.workload
    if profile.series or (profile.opaque and profile.layout != "tags"):
        return
    if load.side:
        why = "A pretrained network already knows the shapes that tell these images apart."
        yield from _on_features(means, "backbone", why, "ImageEmbeddings", _RESNETS[:1], means.pixels, 16)
        why = "A self-supervised transformer sees other things in an image than a convolutional network does."
        yield from _on_features(means, "dino", why, "ImageEmbeddings", (_DINO,), means.pixels, 20)
    if load.seconds:
        why = "An encoder that has heard much speech and noise describes a clip better than its spectrum does."
        yield from _on_features(means, "hearing", why, "AudioEmbeddings", _WHISPERS[:1], load.seconds, 14)
        why = "A larger audio encoder tells finer differences apart."
        yield from _on_features(means, "second_hearing", why, "AudioEmbeddings", _WHISPERS[1:], load.seconds, 3)
    first = (_ENGLISH if load.is_english else _MULTILINGUAL)[:1]
    if profile.free_text and not (profile.pairs_of_texts and load.texts > 1 and load.words < 12):
        why = "A pretrained encoder knows which words mean the same, which these rows cannot teach."
        yield from _on_features(means, "meaning", why, "TextEmbeddings", first, min(load.tokens, 128), 6)
        why, second = "A second encoder, trained on other text, errs on other rows.", _SECOND_ENGLISH * load.is_english
        yield from _on_features(means, "second_meaning", why, "TextEmbeddings", second, min(load.tokens, 128), 2)
    if load.texts > 1 and not profile.opaque and (setup := _setup(means, first[0], min(load.tokens, 128))):
        parts = f'tk.{TABLE}, tk.Similarities(task), tk.PairEmbeddings(task, "{first[0].model}")'
        why = "A pretrained encoder knows when two texts mean the same in other words."
        yield Move("alike_booster", why, "Booster", {"learning_rate": 0.08}, (f"Joined([{parts}])", "Counts()"),
                   parent="similar_booster", gain=12, cost=3, setup=setup)  # fmt: skip


def for_tables(means: Means) -> Iterator[Move]:
    profile = means.profile
    if profile.series:
        why = "A forecaster that was pretrained on many other series knows how such patterns go on."
        yield Move("chronos", why, "Chronos", features=SERIES, gain=6, cost=4)
    elif profile.table and not profile.opaque and not profile.images and not profile.signals:
        why = "An ensemble of MLPs that share their weights overfits less than one net does."
        yield Move("tabm", why, "TabM", features=RAMPED, gain=1.5, cost=30)
        if profile.rows <= _SMALL_TABLE and profile.numbers + profile.categories <= _NARROW_TABLE:
            why = "A model that was pretrained on many tables needs few rows of this one."
            model = PARTS["TabICL"].models[0] if profile.classes else TABICL_REGRESSOR
            yield Move("tabicl", why, "TabICL", {"model": model}, (TABLE,), gain=2, cost=40, is_final=True)


def _setup(means: Means, encoder: Encoder, size: float) -> float | None:
    """The seconds to embed a row. None where all rows would take too long."""
    seconds = size * encoder.gflop / means.speed
    return seconds if seconds * (means.profile.rows + means.test_rows) <= _FROZEN_SHARE * means.seconds else None


def _on_features(
    means: Means, name: str, why: str, part: str, encoders: tuple[Encoder, ...], size: float, gain: float
) -> Iterator[Move]:
    """A linear model on the frozen features of the largest affordable encoder, then a kernel and a neural net."""
    if not (affordable := [(one, setup) for one in encoders if (setup := _setup(means, one, size))]):
        return
    (encoder, setup), rows = affordable[-1], means.profile.rows
    options = ", layers=4" * (part == "TextEmbeddings" and rows <= 100_000 and not means.profile.opaque)
    # Small images are enlarged only where that costs little.
    if part == "ImageEmbeddings" and not _setup(means, encoder, 16 * size):
        options = f", side={32 * round(4 * size**0.5)}"
    call = f'{part}(task, "{encoder.model}"{options})'
    if means.profile.opaque:
        yield Move(f"tags_by_{name}", why, "predict_tags", features=(call, "Scaled()"), gain=gain, setup=setup)
        return
    features = (f"Joined([tk.{TABLE}, tk.{call}])", "Scaled(fewest_rows=10)")
    yield (linear := Move(f"{name}_linear", why, "Linear", features=features, gain=gain, cost=2, setup=setup))
    others = {"Kernel": "Rows that are alike to the encoder have like targets."} if rows <= 100_000 else {}
    others["NeuralNet"] = "A neural net can combine the encoder's features with each other, and with the other columns."
    for model, hypothesis in others.items():
        if model == "NeuralNet" or not means.profile.many_classes:
            own = f"{name}_{'kernel' if model == 'Kernel' else 'neural_net'}"
            yield replace(
                linear, name=own, family=own, hypothesis=hypothesis, model=model, parent=linear.name,
                gain=min(2, gain / 3), cost=4,
            )  # fmt: skip
