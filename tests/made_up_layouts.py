"""Made-up competitions of masks, spans and tags, each in several variants. Each returns the perfect submission."""

import numpy as np
import pandas as pd
from PIL import Image


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.clip(pixels, 0, 255).astype("uint8")).save(path)


def runs(mask, order="F", first=1):
    edges = np.flatnonzero(np.diff(np.r_[0, mask.ravel(order), 0]))
    return " ".join(f"{start + first} {stop - start}" for start, stop in edges.reshape(-1, 2))


def scene(rng, shape, classes, objects):
    """An image, and its objects as pairs of a class's number and a mask. The objects lie in separate bands."""
    pixels, found, band = 70 + 9 * rng.normal(size=(*shape, 3)), [], shape[0] // 2
    for place in rng.permutation(2)[: rng.choice(objects)]:
        mask, kind, left = np.zeros(shape, bool), rng.randint(classes), rng.randint(shape[1] // 3)
        mask[place * band + 1 : (place + 1) * band - 1, left : left + shape[1] * 2 // 3] = True
        pixels[mask, kind] += 140
        found.append((kind, mask))
    return pixels, found


def masks(
    folder, overview="", shapes=((24, 24),), order="F", first=1, classes=("",), form="plain", empty="", files=None,
    names="p{}", images="{side}/{name}.png", skips_empty=False, submitted=1,
):  # fmt: skip
    """`form` is plain, suffix, column or instances. With `files`, a pattern, the labels are images and no table."""
    rng, rows = np.random.RandomState(0), []
    for number in range(80):
        side, name, shape = "train" if number < 60 else "test", names.format(number), shapes[number % len(shapes)]
        pixels, found = scene(rng, shape, len(classes), [0, 1, 1, 2])
        save(folder / images.format(side=side, name=name), pixels)
        if files and side == "train":
            levels = sum((255 if len(classes) == 1 else kind + 1) * mask for kind, mask in found)
            save(folder / files.format(name=name), np.zeros(shape) + levels)
        for at, kind in enumerate(classes):
            own = [
                mask[submitted // 2 :: submitted, submitted // 2 :: submitted] if side == "test" else mask
                for one, mask in found
                if one == at
            ]
            cells = [runs(mask, order, first) for mask in (own if form == "instances" or not own else [sum(own)])]
            key = f"{name}_{kind}" if form == "suffix" else name
            rows += [{"Id": key, "Class": kind, "Pixels": cell, "side": side} for cell in cells or [empty]]
    table = pd.DataFrame(rows).drop(columns=[] if form == "column" else "Class")
    train, test = (table[table.side == side].drop(columns="side") for side in ("train", "test"))
    if not files:
        train[(train.Pixels != "") | (not skips_empty)].to_csv(folder / "train.csv", index=False)
    test.assign(Pixels="1 1").drop_duplicates().to_csv(folder / "sample_submission.csv", index=False)
    (folder / "overview.md").write_text(overview)
    return test


FILLER = ["the", "road", "was", "long", "and", "we", "walked", "far", "over", "green", "hills", "today", "NA"]
MOODS = {"glad": ["really lovely", "wonderful", "so very good", "superb"], "sad": ["awful", "quite dreadful", "grim"]}


def _write(folder, table, label, overview, hidden=(), header=None, shown=""):
    train, test = table.iloc[: len(table) * 3 // 4], table.iloc[len(table) * 3 // 4 :]
    folder.mkdir(parents=True, exist_ok=True)
    train.to_csv(folder / "train.csv", index=False)
    if test.shape[1] > 2:
        test.drop(columns=[label, *hidden]).to_csv(folder / "test.csv", index=False)
    answers = test[["id", label]].rename(columns={label: header or label})
    answers.assign(**{header or label: shown}).to_csv(folder / "sample_submission.csv", index=False)
    (folder / "overview.md").write_text(overview)
    return answers


def phrases(folder, overview=""):
    """Each text has a phrase of each mood, and the label is that of the row's mood."""
    rng, rows = np.random.RandomState(0), []
    for number in range(240):
        said, mood = (
            {mood: f"{rng.choice(some)} no{rng.randint(99)}" for mood, some in MOODS.items()},
            rng.choice(list(MOODS)),
        )
        words = rng.permutation([*rng.choice(FILLER, 8), *said.values()])
        rows.append({"id": f"{number:04d}", "text": " " + " ".join(words), "mood": mood, "part": said[mood]})
    return _write(folder, pd.DataFrame(rows), "part", overview)


def questions(folder, overview="", unanswerable=0.0):
    """Each text says who went where, and the question names a place."""
    rng, rows = np.random.RandomState(0), []
    for number in range(240):
        people, places = ([stem + "".join(rng.choice(list("aeklmnorst"), 4)) for _ in range(4)] for stem in "Kv")
        text = " ".join(
            f"The road to {place} was taken by {who}." for who, place in zip(people[:3], places, strict=False)
        )
        at = 3 if rng.rand() < unanswerable else rng.randint(3)
        answer = "" if at == 3 else people[at]
        question = f"Who went to {places[at]}?"
        rows.append({"id": number, "context": text, "question": question, "answer": answer, "at": text.find(answer)})
    return _write(folder, pd.DataFrame(rows), "answer", overview, hidden=["at"], header="PredictionString")


def tags(folder, overview="", count=5, spell=" ".join, name="t{}", inputs="text", rows=240):
    """`inputs` is text, table, images or channels."""
    rng, made = np.random.RandomState(0), []
    for number in range(rows):
        own = sorted(rng.choice(count, rng.randint(1, 4), replace=False))
        row, flags = {"id": f"r{number}"}, np.isin(range(count), own)
        if inputs == "text":
            row["body"] = " ".join(rng.permutation([*rng.choice(FILLER, 6), *(f"word{at}" for at in own)]))
        elif inputs == "table":
            row |= {f"x{at}": round(flag + 0.1 * rng.normal(), 3) for at, flag in enumerate(flags)}
        else:
            pixels = np.tile(40 + 160 * flags.repeat(4), (16, 1)) + 5 * rng.normal(size=(16, 4 * count))
            for ending in ("_red", "_green") if inputs == "channels" else ("",):
                save(folder / ("train" if number < rows * 3 // 4 else "test") / f"r{number}{ending}.png", pixels)
        made.append(row | {"labels": spell([name.format(at) for at in own])})
    return _write(folder, pd.DataFrame(made), "labels", overview, shown=spell([name.format(0)]))
