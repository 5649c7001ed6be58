"""Made-up downloads in the layouts whose labels are numbers or classes, and a check that one is read rightly."""

import numpy as np
import pandas as pd
from PIL import Image

from autokg.contest import submission


def save(folder, overview="", **tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "overview.md").write_text(f"## Evaluation\n\n{overview}\n")
    return folder


def entry(data, predictions):
    """The validated submission for these predictions of the test items, as text."""
    path = data.raw.with_name("entry.csv")
    submission.write(data, data.form.answers(np.asarray(predictions, float).reshape(len(data.test), -1)), path)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def media(path, level, rng=None):
    """A file whose brightness or pitch is `level`, from 0 to 9."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".png", ".jpg"):
        return Image.new("L", (4, 4), 25 * level).save(path)
    import soundfile

    rng = rng or np.random.RandomState(0)
    tone = np.sin(np.arange(rng.randint(600, 900)) * (0.2 + 0.25 * level) + 6 * rng.rand())
    signal = 0.3 * tone + 0.1 * rng.normal(size=len(tone))
    if path.suffix == ".npz":
        return np.savez(path, signal=signal, note=np.array("a word"))
    return np.save(path, [signal, signal[::-1]]) if path.suffix == ".npy" else soundfile.write(path, signal, 8000)


def recordings(folder, suffix=".wav"):
    """Three words by four speakers in folders, and anonymous test files whose word is their number modulo 3."""
    rng, words = np.random.RandomState(0), ["go", "no", "up"]
    for number in range(72):
        word, speaker = number % 3, ["ann", "bob", "cy", "di"][number // 3 % 4]
        media(folder / f"train/audio/{words[word]}/{speaker}_take_{number // 12}{suffix}", word, rng)
    for number in range(24):
        media(folder / f"test/clip{number}{suffix}", number % 3, rng)
    sample = pd.DataFrame({"clip": [f"clip{number}{suffix}" for number in range(24)], "word": "go"})
    return save(folder, "Scored by accuracy.", sample_submission=sample)


def strands(count=60):
    """Sequences whose `rate` at a position depends on the letter before it, and on the one that it is paired with."""
    rng, rows = np.random.RandomState(0), []
    for number in range(count):
        stem = 3 + number % 3
        shape = "." + "(" * stem + "..." + ")" * stem + ".."
        letters = "".join(rng.choice(list("ACG"), len(shape)))
        partner = [letters[2 * stem + 4 - at] if mark != "." else "" for at, mark in enumerate(shape)]
        rate = [(at > 0 and letters[at - 1] == "A") + 2.0 * (partner[at] == "G") for at in range(len(shape))]
        rows.append({"id": f"s_{number}", "letters": letters, "shape": shape, "rate": rate, "heat": number / 7})
    return pd.DataFrame(rows)


def positions_of(table, first=0):
    return pd.DataFrame(
        [(row.id, first + at) for row in table.itertuples() for at in range(len(row.letters))], columns=["id", "at"]
    )


def strands_as_json(folder):
    """The last two positions are not measured, and `spare` is not scored."""
    table = strands()
    train, test = table[:45], table[45:].drop(columns="rate")
    train = train.assign(rate=train.rate.str[:-2], spare=train.rate.str[:-2].map(lambda rate: [0.5] * len(rate)))
    rows = positions_of(test)
    sample = pd.DataFrame({"id_at": rows.id + "_" + rows["at"].astype(str), "spare": 0, "rate": 0})
    save(folder, "Scored by RMSE. Predict both columns, though only rate is scored.", sample_submission=sample)
    for name, part in ("train", train), ("test", test):
        part.to_json(folder / f"{name}.json", orient="records", lines=True)
    return folder
