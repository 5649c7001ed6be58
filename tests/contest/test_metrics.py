import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from autokg.base.errors import UserError
from autokg.contest import metrics
from autokg.contest.inference import overview
from autokg.contest.metrics import formulas

random = np.random.RandomState(0)
N = 300
BINARY, CLASSES = random.randint(2, size=N), random.randint(4, size=N)
TAGS = random.randint(2, size=(N, 3)).astype(float)
# Rounded, so that there are ties.
P = (0.1 + 0.3 * BINARY + 0.5 * random.rand(N)).round(1)
P2 = np.column_stack([1 - P, P])
P4 = random.dirichlet(np.ones(4), N)
P_TAGS = 0.05 + 0.2 * TAGS + 0.7 * random.rand(N, 3)
GUESS2, GUESS4, GUESS_TAGS = (P > 0.5).astype(int), np.where(random.rand(N) < 0.5, CLASSES, 1), P_TAGS.round()
Y, V = 1 + 9 * random.rand(N, 2), 1 + 9 * random.rand(N, 2)
TOP3 = np.argsort(-P4)[:, :3]
ONE_HOT = np.eye(4)[CLASSES]

CASES = [
    ("accuracy", CLASSES, GUESS4, sk.accuracy_score(CLASSES, GUESS4)),
    ("accuracy", TAGS, GUESS_TAGS, sk.accuracy_score(TAGS, GUESS_TAGS)),
    ("balanced_accuracy", CLASSES, GUESS4, sk.balanced_accuracy_score(CLASSES, GUESS4)),
    ("f1", BINARY, GUESS2, sk.f1_score(BINARY, GUESS2)),
    ("f1", TAGS, GUESS_TAGS, sk.f1_score(TAGS, GUESS_TAGS, average="samples", zero_division=0)),
    ("f0.5", BINARY, GUESS2, sk.fbeta_score(BINARY, GUESS2, beta=0.5)),
    ("f2", BINARY, GUESS2, sk.fbeta_score(BINARY, GUESS2, beta=2)),
    *[
        (f"f1_{average}", truth, guess, sk.f1_score(truth, guess, average=average))
        for average in ("macro", "micro", "weighted")
        for truth, guess in ((CLASSES, GUESS4), (TAGS, GUESS_TAGS))
    ],
    ("mcc", BINARY, GUESS2, sk.matthews_corrcoef(BINARY, GUESS2)),
    ("mcc", CLASSES, GUESS4, sk.matthews_corrcoef(CLASSES, GUESS4)),
    ("kappa", CLASSES, GUESS4, sk.cohen_kappa_score(CLASSES, GUESS4)),
    ("qwk", CLASSES, GUESS4, sk.cohen_kappa_score(CLASSES, GUESS4, weights="quadratic")),
    ("map@3", np.array([0, 1, 2, 3]), np.array([[0, 1, 2]] * 4), (1 + 1 / 2 + 1 / 3 + 0) / 4),
    ("map@3", np.array([1]), np.array([[0, 1, 1]]), 1 / 2),
    ("ndcg@3", CLASSES, TOP3, sk.ndcg_score(ONE_HOT, P4, k=3)),
    ("auc", BINARY, P2, sk.roc_auc_score(BINARY, P)),
    ("auc", CLASSES, P4, sk.roc_auc_score(CLASSES, P4, multi_class="ovr")),
    ("auc", TAGS, P_TAGS, sk.roc_auc_score(TAGS, P_TAGS)),
    ("gini", BINARY, P2, 2 * sk.roc_auc_score(BINARY, P) - 1),
    ("average_precision", BINARY, P2, sk.average_precision_score(BINARY, P)),
    ("log_loss", BINARY, P2, sk.log_loss(BINARY, P)),
    ("log_loss", CLASSES, 3 * P4, sk.log_loss(CLASSES, P4)),
    ("log_loss", ONE_HOT, P4, sk.log_loss(CLASSES, P4)),
    ("balanced_log_loss", CLASSES, P4, sk.log_loss(CLASSES, P4, sample_weight=1 / np.bincount(CLASSES)[CLASSES])),
    ("mean_log_loss", TAGS, P_TAGS, sk.log_loss(TAGS.ravel(), P_TAGS.ravel())),
    ("brier", BINARY, P2, sk.brier_score_loss(BINARY, P)),
    ("brier", CLASSES, P4, sk.brier_score_loss(CLASSES, P4)),
    ("rmse", Y, V, sk.root_mean_squared_error(Y, V)),
    ("mse", Y, V, sk.mean_squared_error(Y, V)),
    ("rmsle", Y, V, sk.root_mean_squared_log_error(Y, V)),
    ("msle", Y, V, sk.mean_squared_log_error(Y, V)),
    ("mae", Y, V, sk.mean_absolute_error(Y, V)),
    ("median_ae", Y, V, sk.median_absolute_error(Y, V)),
    ("mape", Y, V, sk.mean_absolute_percentage_error(Y, V)),
    ("r2", Y, V, sk.r2_score(Y, V)),
    ("smape", np.array([[100.0], [0]]), np.array([[50.0], [0]]), (100 * 50 / 75 + 0) / 2),
    ("wape", np.array([[10.0], [30]]), np.array([[12.0], [24]]), 8 / 40),
    ("rmspe", np.array([[10.0], [0], [20]]), np.array([[13.0], [5], [12]]), np.sqrt((0.09 + 0.16) / 2)),
    ("pearson", Y[:, :1], V[:, :1], stats.pearsonr(Y[:, 0], V[:, 0])[0]),
    ("spearman", Y[:, :1], V[:, :1].round(), stats.spearmanr(Y[:, 0], V[:, 0].round())[0]),
]


@pytest.mark.parametrize(("name", "truth", "answer", "expected"), CASES, ids=[case[0] for case in CASES])
def test_a_metric_agrees_with_its_reference_and_prefers_the_truth(name, truth, answer, expected):
    metric = metrics.named(name)
    assert formulas.score(metric, truth, answer) == pytest.approx(expected)
    if truth.ndim == 1 and answer.ndim == 2:
        perfect = truth[:, None] if metric.k else np.eye(answer.shape[1])[truth]
    else:
        perfect = truth
    assert metric.sign * (formulas.score(metric, truth, perfect) - expected) > 0


@pytest.mark.parametrize(("name", "truth", "answer"), [case[:3] for case in CASES], ids=[case[0] for case in CASES])
def test_a_row_of_weight_three_counts_as_three_rows(name, truth, answer):
    metric, weights = metrics.named(name), np.array([3, 1, 0, 2, 1] * N)[: len(truth)]
    repeated = formulas.score(metric, truth.repeat(weights, axis=0), answer.repeat(weights, axis=0))
    assert formulas.score(metric, truth, answer, weights / 7) == pytest.approx(
        repeated, rel=1e-3 if "median" in name else 1e-9
    )


def test_every_metric_has_a_reference():
    assert {metrics.named(case[0]).family for case in CASES} == {metric.family for metric in metrics.METRICS.values()}


@pytest.mark.parametrize(
    ("spoken", "name"),
    [("AUC", "auc"), ("roc_auc", "auc"), ("logloss", "log_loss"), ("MAP@5", "map@5"), ("macro-F1", "f1_macro"),
     ("R²", "r2"), ("MCRMSE", "rmse"), ("Mean Absolute Error", "mae"), ("ndcg@10", "ndcg@10")],
)  # fmt: skip
def test_usual_spellings_are_understood(spoken, name):
    assert metrics.named(spoken).name == name


def test_an_unknown_metric_lists_the_known_ones():
    with pytest.raises(UserError, match=r"(?s)no metric called 'vibes'.*rmsle"):
        metrics.named("vibes")


@pytest.mark.parametrize(
    ("sentence", "name"),
    [
        ("the Root-Mean-Squared-Error (RMSE) between the logarithm of the predicted and the true price", "rmsle"),
        ("the [root mean squared error](https://example.org/wiki/Accuracy)", "rmse"),
        ("Mean Average Precision @ 5 (MAP@5)", "map@5"),
        ("mean column-wise ROC AUC", "auc"),
        ("the Normalized Gini Coefficient", "gini"),
        ("a balanced logarithmic loss", "balanced_log_loss"),
        ("their macro F1 score", "f1_macro"),
        ("the micro-averaged F1-Score", "f1_micro"),
        ("the Matthews correlation coefficient", "mcc"),
        ("the quadratic weighted kappa", "qwk"),
        ("the Symmetric Mean Absolute Percentage Error", "smape"),
        ("the Median Absolute Error", "median_ae"),
        ("the R2 score", "r2"),
        ("Root Mean Square Percentage Error", "rmspe"),
    ],
)
def test_the_overview_names_the_metric_among_everyday_words(sentence, name):
    text = "Doctors want more accuracy, and a map at 3 scales helps. " * 10
    text += f"\n\n## Evaluation\n\nSubmissions are evaluated on {sentence}.\n"
    assert overview.named_metrics(text)[0][0].name == name


def test_a_word_in_the_story_is_no_metric():
    assert overview.named_metrics("Help doctors to diagnose with accuracy.\n" * 20) == []
