"""The source of the task file for sets of tags."""

SCORES = {
    "f1_samples": "np.mean([f_beta(len(a & {*b}), len(a), len(b)) for a, b in pairs])",
    "f1_micro": "f_beta(*np.sum([(len(a & {*b}), len(a), len(b)) for a, b in pairs], axis=0))",
    "f1_macro": "np.mean([f_beta(hits[tag], true[tag], said[tag]) for tag in sorted(true + said)])",
    "jaccard": "np.mean([len(a & {*b}) / len(a | {*b}) if a or b else 1.0 for a, b in pairs])",
    "map@k": "np.mean([average_precision(a, b) for a, b in pairs])",
}
COUNTS = """
    true, said = Counter(tag for a, _ in pairs for tag in a), Counter(tag for _, b in pairs for tag in b)
    hits = Counter(tag for a, b in pairs for tag in a & {*b})
    """
F_BETA = """
    def f_beta(hits, true, said, beta=$beta):
        return (1 + beta**2) * hits / (beta**2 * true + said) if true or said else 1.0
    """
AVERAGE_PRECISION = """
    def average_precision(truth, ranked):
        places = [place for place, tag in enumerate(ranked[:MOST], 1) if tag in truth]
        return sum(hits / place for hits, place in enumerate(places, 1)) / max(1, min(len(truth), MOST))
    """
AS_TARGETS = """
    labels = pd.DataFrame({f"tag {tag}": [int(tag in one) for one in train["tags"]] for tag in TAGS}, train.index)
    return Items(train[test.columns].join(labels), test, labels=list(labels), ids=[ID])
    """
AS_LISTS = 'return Items(train[[*test.columns, "tags"]], test, labels=["tags"], ids=[ID])'
OPAQUE = """
    def blank(item):
        return $commonest


    def perfect(item):
        return dict.fromkeys(item["tags"], 1.0)
    """
TEMPLATE = '''
    """A set of tags for each item. $about"""

    $imports
    import pandas as pd

    from autokg.items import Items

    LAYOUT = "tags"
    METRIC = $metric
    DIRECTION = "maximize"
    $warning
    $constants
    ID = $key
    # An item gets its FEWEST likeliest tags, and up to MOST if they pass the threshold.
    FEWEST, MOST = $fewest, $most


    def unique(tags):
        return list(dict.fromkeys(filter(None, (str(tag).strip() for tag in tags))))


    $functions


    def prepare(raw, out):
        train = $train
        test = $test
        $inputs
        train["tags"] = [unique($train_split) for cell in train.pop($label)]
        $returned


    def read_answers(items, answers):
        given = {key: unique($given_split) for key, cell in zip(answers[$id_header], answers[$header])}
        items = items.assign(tags=[given.get(str(key)) for key in items[ID]]).dropna(subset="tags")
        return $answered


    def render(items, predictions, threshold=1):
        cells = []
        for chances in $chances:
            ranked = sorted(chances, key=chances.get, reverse=True)[:MOST]
            cells.append($joined(ranked[:FEWEST] + [tag for tag in ranked[FEWEST:] if chances[tag] > threshold]))
        return pd.DataFrame({$id_header: items[ID], $header: cells})


    def score(items, submission):
        given = {key: unique($given_split) for key, cell in zip(submission[$id_header], submission[$header])}
        truth = $truth
        pairs = [(set(tags), given[key]) for key, tags in zip(items[ID], truth)]
        $counts
        return $score
    '''


TARGET_CHANCES = "(dict(zip(TAGS, row)) for row in predictions.values.tolist())"
TARGET_ANSWERS = 'items.assign(**{f"tag {tag}": [int(tag in one) for one in items["tags"]] for tag in TAGS})'
TARGET_TRUTH = '[np.array(TAGS)[row].tolist() for row in items[[f"tag {tag}" for tag in TAGS]].values == 1]'
