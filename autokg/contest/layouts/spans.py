"""Spans of a text: the label is a substring of an input, as in extractive question answering."""

import re

import numpy as np
import pandas as pd

from autokg.contest.layouts import own_metric
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.source import Code, fill, task_file, warning
from autokg.contest.reading import tables

_PROBED_ROWS = 2000
_METRICS = {
    "jaccard": r"jaccard",
    "exact_match": r"exact(?:ly)? match(?:es|ing)?|em|accuracy",
    "token_f1": r"f ?1|f score|f measure",
}
_SIMILARITY = {
    "jaccard": """
        def similarity(truth, given):
            truth, given = set(truth.lower().split()), set(given.lower().split())
            return len(truth & given) / len(truth | given) if truth or given else 1.0
        """,
    "exact_match": """
        $words


        def similarity(truth, given):
            return float(words(truth) == words(given))
        """,
    "token_f1": """
        $words


        def similarity(truth, given):
            truth, given = Counter(words(truth)), Counter(words(given))
            return 2 * (truth & given).total() / (truth + given).total() if truth or given else 1.0
        """,
}
_SQUAD_WORDS = '''
    def words(text):
        """As SQuAD compares answers: without case, punctuation and articles."""
        plain = text.lower().translate(str.maketrans("", "", string.punctuation))
        return [word for word in plain.split() if word not in ("a", "an", "the")]
    '''
_AS_WRITTEN = """
    def words(text):
        return text.split()
    """
# What lies between spaces; or that with each punctuation mark, and each Chinese or Japanese character, by itself.
_WORDS = r"\S+"
_TOKENS = r"[^\s!-/:-@\[-`{-~\u0964\u2010-\u205e\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]+|\S"

# Where no column says which occurrence is meant, one that is a whole word is preferred.
_IN_A_WORD = "text[at - 1 : at].isalnum() + text[at + len(span) :][:1].isalnum()"

_TEMPLATE = '''
    """A span of each text. A prediction is an array of each character's probability of lying in the span."""

    import re
    $imports

    import numpy as np
    import pandas as pd

    from autokg.items import Items

    LAYOUT = "spans"
    METRIC = $metric
    DIRECTION = "maximize"
    $warning
    # A higher `reach` gives longer spans. A text gets no span where the best one's merit is under `least`.
    KNOBS = $knobs
    ID, TEXT, SPAN = $key, $text, $label
    LABELS = $labels
    # Spans are made of up to LONGEST of these tokens.
    TOKEN, LONGEST = re.compile($token), $longest


    def prepare(raw, out):
        train = $train
        test = $test
        $numbered
        train = train[train[TEXT].str.strip() != ""]
        return Items(train[[*test.columns, *LABELS]], test, labels=LABELS, ids=[ID])


    def read_answers(items, answers):
        spans = items[ID].astype(str).map(dict(zip(answers[$id_header], answers[$header])))
        return items.assign(**{**dict.fromkeys(LABELS, 0), SPAN: spans}).dropna(subset=SPAN)


    def blank(item):
        return np.full(len(item[TEXT]), $prior, "float32")


    def perfect(item):
        text, span = item[TEXT], item[SPAN].strip()
        chances = np.zeros(len(text), "float32")
        text, span = (text, span) if span in text else (text.lower(), span.lower())
        starts = [at for at in range(len(text)) if text.startswith(span, at)]
        if starts:
            start = min(starts, key=lambda at: $distance)
            chances[start : start + len(span)] = 1
        return chances


    def best_span(text, chances, reach, least=0):
        """The span with the most expected tokens of the true one, relative to the two spans' lengths."""
        tokens = np.array([match.span() for match in TOKEN.finditer(text)], int).reshape(-1, 2)
        # A token has the probability of its middle character.
        sums = np.concatenate([[0], chances[(tokens[:, 0] + tokens[:, 1] - 1) // 2]]).cumsum()
        if sums[-1] <= 0:
            return ""
        starts = np.arange(len(tokens))[:, None]
        stops = np.minimum(starts + np.arange(1, min(len(tokens), LONGEST) + 1), len(tokens))
        merits = (sums[stops] - sums[starts]) / (stops - starts + reach * sums[-1])
        start, extra = divmod(merits.argmax(), merits.shape[1])
        return text[tokens[start, 0] : tokens[start + extra, 1]] if (1 + reach) * merits.max() >= least else ""


    def render(items, predictions, **knobs):
        spans = [best_span(text, chances, **knobs) for text, chances in zip(items[TEXT], predictions)]
        return pd.DataFrame({$id_header: items[ID], $header: spans})


    $similarity


    def score(items, submission):
        given = dict(zip(submission[$id_header], submission[$header]))
        return np.mean([similarity(span, given[key]) for key, span in zip(items[ID], items[SPAN])])
    '''


def recognise(download: Download) -> str | None:
    if (plain := download.plain) and len(plain.competition.classes) < max(20, len(plain.train) / 5):
        return None
    train, test, sample = download.train, download.test, download.sample
    if train is None or test is None or (sample is not None and sample.shape[1] != 2):
        return None
    rows = train.iloc[:: len(train) // _PROBED_ROWS + 1].apply(tables.as_text)
    key = _key(test, sample)
    if (
        not key
        or not test.columns.drop(key).isin(train.columns).all()
        or not (found := _columns(rows, test, sample, download.overrides.targets))
    ):
        return None
    label, text = found
    answered = rows[rows[label] != ""]
    metric, doubt = own_metric.chosen(download, _METRICS, "jaccard")
    is_squad = metric == "token_f1" or bool(re.search(r"(?i)squad|normali[sz]|punctuation", download.overview))
    token = _WORDS if _share_between_spaces(answered[label], answered[text]) > 0.85 else _TOKENS
    offset = _offset(train.loc[answered.index], answered[label], text, test)
    distance = fill("abs(at - item[$offset])", offset=offset) if offset else Code(_IN_A_WORD)
    longest = answered[label].map(lambda span: len(re.findall(token, span))).quantile(0.999)
    knobs: dict[str, list[float]] = {"reach": [0.15, 0.3, 0.8]}
    if len(answered) < 0.98 * len(rows):
        knobs["least"] = [0.1, 0.25, 0.4]
    imports = {"jaccard": "", "exact_match": "import string" * is_squad}
    id_header, header = (key, label) if sample is None else sample.columns
    return task_file(
        _TEMPLATE, metric=download.overrides.metric or metric, warning=warning(doubt),
        knobs=knobs, key=key, text=text, label=label,
        imports=Code(imports.get(metric, "import string\nfrom collections import Counter")),
        token=token, longest=int(longest) + 1, labels=[label, *filter(None, [offset])], distance=distance,
        train=_reader(download, download.files.train, [key, text, label]),
        test=_reader(download, download.files.test, [key, text]),
        numbered=Code("" if key in train and train[key].is_unique else "train[ID] = train.index.astype(str)"),
        prior=float(f"{answered[label].str.len().sum() / rows[text].str.len().sum():.1g}"),
        similarity=fill(_SIMILARITY[metric], words=fill(_SQUAD_WORDS if is_squad else _AS_WRITTEN)),
        id_header=id_header, header=header,
    )  # fmt: skip


def _key(test: pd.DataFrame, sample: pd.DataFrame | None) -> str | None:
    """The test column that holds the submission's ids."""
    if sample is None:
        return next((name for name in test if tables.is_named_like_an_id(name) and test[name].is_unique), None)
    ids = sorted(tables.as_text(sample.iloc[:, 0]))
    holding = (name for name in test if sorted(tables.as_text(test[name])) == ids)
    return tables.match(sample.columns[0], test.columns) or next(holding, None)


def _columns(
    rows: pd.DataFrame, test: pd.DataFrame, sample: pd.DataFrame | None, told: list[str]
) -> tuple[str, str] | None:
    """The label, and the input that nearly always holds it."""
    own = [name for name in rows if name not in test]
    own = [name for name in own if tables.match(name, told)] or own
    if sample is not None and (asked := tables.match(sample.columns[1], own)):
        own = [asked]
    shares = {}
    for label in own:
        answered = rows[rows[label] != ""]
        # A short number or a class is found in a long text by chance.
        if len(answered) < 0.2 * len(rows) or answered[label].nunique() < 5 or answered[label].str.len().mean() < 3:
            continue
        for text in (name for name in test if name in rows):
            pairs = list(zip(answered[label].str.lower(), answered[text].str.lower(), strict=True))
            if np.mean([span != whole for span, whole in pairs]) > 0.05:
                shares[label, text] = np.mean([span in whole for span, whole in pairs])
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] >= 0.9 else None


def _share_between_spaces(spans: pd.Series, texts: pd.Series) -> float:
    pairs = zip(spans, texts, strict=True)
    return float(np.mean([f" {' '.join(span.split())} " in f" {' '.join(text.split())} " for span, text in pairs]))


def _offset(train: pd.DataFrame, spans: pd.Series, text: str, test: pd.DataFrame) -> str | None:
    """The train column that says at which character the span starts, give or take one."""
    for name in train.columns.difference(test.columns):
        starts = pd.to_numeric(tables.as_text(train[name]), errors="coerce").fillna(0).clip(1).astype(int) - 1
        rows = zip(spans, train[text].fillna(""), starts, strict=True)
        if starts.any() and np.mean([span in whole[at : at + len(span) + 3] for span, whole, at in rows]) > 0.9:
            return str(name)
    return None


def _reader(download: Download, name: str | None, texts: list[str]) -> Code:
    return fill("$read.fillna($gaps)", read=download.reader(name, texts), gaps=dict.fromkeys(texts[1:], ""))
