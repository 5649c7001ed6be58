"""The source of the task file for run-length masks."""

TEMPLATE = '''
    """Run-length masks. A prediction is an array of each pixel's probability, in the shape that `blank` gives."""

    from pathlib import Path

    import numpy as np
    import pandas as pd
    from PIL import Image
    $imports

    from autokg.items import Items

    LAYOUT = "masks"
    METRIC = $metric
    DIRECTION = "maximize"
    $warning
    $free_rows
    # An object is dropped if it covers less than `min_area` of the image.
    KNOBS = $knobs
    CLASSES = $classes
    # Runs go down the columns ("F") or along the rows ("C"): $order_evidence. The first pixel is number FIRST.
    ORDER, FIRST, EMPTY = $order, $first, $empty
    # Predictions for larger images are held at about SIDE x SIDE pixels.
    SIDE = $side


    $located


    def grouped(names, kinds, cells):
        """Each image's objects, as pairs of a class and its runs."""
        objects = {name: [] for name in names}
        for name, kind, runs in zip(names, kinds, cells):
            if runs.split(None, 2)[1:2] not in ([], ["0"]):
                objects[name].append([kind, runs.strip()])
        return objects


    def prepare(raw, out):
        table = $sample
        test = pd.DataFrame({"id": list(grouped($sample_rows))})
        $objects
        train = pd.DataFrame({"id": list(objects), "objects": list(objects.values())})
        train["image"] = located(raw, $train_patterns, train["id"])
        test["image"] = located(raw, $test_patterns, test["id"])
        train = train.dropna(subset="image")
        for side in (train, test):
            side[["width", "height"]] = [Image.open(path).size for path in side["image"]]
        $inputs
        return Items(train, test, labels=["objects"], ids=["id"]$group)


    def read_answers(items, table):
        objects = grouped($sample_rows)
        return items.assign(objects=[objects.get(name) for name in items["id"]]).dropna(subset="objects")


    def bounds(*cells):
        """The union of some masks' runs, as sorted starts and stops that count from 0."""
        starts, lengths = np.fromstring(" ".join(cells), int, sep=" ").reshape(-1, 2).T
        order = np.argsort(starts)
        starts = starts[order] - FIRST
        stops = np.maximum.accumulate(starts + lengths[order])
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        return np.column_stack([starts, stops]).ravel()


    def decode(edges, height, width, shape):
        """The mask of an image of this height and width, sampled in another shape."""
        rows, columns = ((np.arange(new) * 2 + 1) * old // (2 * new) for new, old in zip(shape, (height, width)))
        places = rows[:, None] + height * columns if ORDER == "F" else rows[:, None] * width + columns
        return np.searchsorted(edges, places, side="right") % 2 == 1


    def encode(mask, height, width):
        """The runs of a mask, stretched to this height and width."""
        lines, count, length = (mask.T, width, height) if ORDER == "F" else (mask, height, width)
        steps = np.diff(lines, prepend=False, append=False)[(np.arange(count) * 2 + 1) * len(lines) // (2 * count)]
        line, place = np.nonzero(steps)
        edges, repeats = np.unique(line * length + place * length // lines.shape[1], return_counts=True)
        starts, stops = edges[repeats % 2 == 1].reshape(-1, 2).T
        return " ".join(map(str, np.column_stack([starts + FIRST, stops - starts]).ravel().tolist()))


    def blank(item):
        step = max(1, (item["height"] * item["width"]) ** 0.5 / SIDE)
        return np.zeros((${planes}int(item["height"] / step + 0.99), int(item["width"] / step + 0.99)), "float16")


    def perfect(item):
        chances = blank(item)
        for kind, plane in zip(CLASSES, chances.reshape(-1, *chances.shape[-2:])):
            edges = bounds(*(runs for own, runs in item["objects"] if own == kind))
            plane[:] = decode(edges, item["height"], item["width"], plane.shape)
        return chances


    def render(items, predictions, threshold, min_area):
        rows = []
        for name, height, width, chances in zip(items["id"], items["height"], items["width"], predictions):
            for kind, mask in zip(CLASSES, chances.reshape(len(CLASSES), *chances.shape[-2:]) > threshold):
                $parts
                found = [encode(one, height, width) for one in parts if np.count_nonzero(one) > min_area * one.size]
                rows += [$row for runs in found or [EMPTY]]
        return pd.DataFrame(rows, columns=$header)


    def overlaps(truth, given):
        """The areas of the intersection and of the union of each true object with each given one."""
        areas = [np.array([np.diff(one)[::2].sum() for one in side], float) for side in (truth, given)]
        common = np.zeros((len(truth), len(given)))
        for at, one in enumerate(truth if given else []):
            covered = np.append(0, np.cumsum(np.diff(one) * (np.arange(1, len(one)) % 2)))
            inside = np.diff(np.interp(np.concatenate(given), one, covered))[::2]
            common[at] = np.add.reduceat(inside, np.cumsum([0, *map(len, given[:-1])]) // 2)
        return common, areas[0][:, None] + areas[1] - common


    def score(items, submission):
        table, results = submission.astype(str), []
        given = grouped($sample_rows)
        for name, objects in zip(items["id"], items["objects"]):
            for kind in CLASSES:
                sides = [[runs for own, runs in side if own == kind] for side in (objects, given.get(name, []))]
                $compare
        return $result
    '''

# Where no table holds the masks.
FROM_FILES = """
    objects = {}
    for path in sorted(raw.glob($pattern.format("*"))):
        levels = np.asarray(Image.open(path)$converted)
        cells = [encode($selected, *levels.shape) for kind in CLASSES]
        objects |= grouped([path.name.removesuffix($ending)] * len(cells), CLASSES, cells)
    """
FROM_TABLE = """
    table = $table
    objects = grouped($rows)
    """
UNLISTED = """
    # The table has no row for an image with nothing in it.
    names = {path.name.removesuffix($ending) for path in raw.glob($pattern.format("*"))}
    objects |= {name: [] for name in sorted(names - {*objects, *test["id"]})}
    """
RESIZED = """
    # The overview asks for masks of this size.
    size = $size
    train["objects"] = [
        [[kind, runs] for kind, cell in one if (runs := encode(decode(bounds(cell), height, width, size), *size))]
        for one, height, width in zip(train["objects"], train["height"], train["width"])
    ]
    train[["height", "width"]] = test[["height", "width"]] = size
    """
JOINED = """
    facts = $source
    $side = $side.join(facts[$columns], on="id", rsuffix="_")
    """
COMPONENTS = """
    numbers, count = ndimage.label(mask)
    parts = (numbers == number + 1 for number in range(count))
    """
# An empty mask is one of no pixels, far from all others.
AS_WHOLES = """
    common, union = overlaps(*([bounds(*side or ["-9 0"])] for side in sides))
    results.append($result)
    """
AS_OBJECTS = """
    common, union = overlaps(*([*map(bounds, side)] for side in sides))
    hits = np.array([(20 * common > cut * union).any(axis=1).sum() for cut in range(10, 20)])
    missed, false = len(sides[0]) - hits, len(sides[1]) - hits
    results.append(np.mean($formula) if any(sides) else 1.0)
    """
