"""init from Kaggle: logins, refusals, pages, the metric and the download."""

import json
import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from standins.kaggle_server import KEY, REFRESH, SLUG, TOKEN, USER, Refusal, stamp, zipped

from autokg.agents.preflight import kaggle as preflight_kaggle
from autokg.base.config import Config
from autokg.base.errors import UserError
from autokg.base.secrets import redactor
from autokg.base.workspace import Workspace
from autokg.cli import init
from autokg.contest import metrics
from autokg.contest.competition import Competition, Overrides
from autokg.contest.hosts.kaggle import slug_of
from autokg.contest.inference import metric_names
from autokg.lifecycle import creation

KEY_FILE = json.dumps({"username": USER, "key": KEY})


def oauth_file(token, hours):
    expires = (datetime.now(UTC) + timedelta(hours=hours)).isoformat()
    return json.dumps({"refresh_token": REFRESH, "access_token": token, "access_token_expiration": expires})


@pytest.fixture
def run_init(box, kaggle, monkeypatch):
    monkeypatch.chdir(box.workspace)

    def run(name=SLUG, **options):
        init.command(name, agent="autopilot", **options)
        return Competition.load(Workspace(box.workspace))

    return run


def refusal(run_init, *arguments):
    with pytest.raises(UserError) as raised:
        run_init(*arguments)
    return str(raised.value)


def test_init_takes_the_data_the_pages_and_the_terms(after_init, download):
    competition = after_init.read("competition.json")
    assert (competition["name"], competition["metric"], competition["host"]["daily_limit"]) == (SLUG, "auc", "5")
    assert datetime.fromisoformat(competition["host"]["deadline"]) > datetime.now(UTC) + timedelta(days=29)
    assert after_init.read("data/raw/train.csv") == (download / "train.csv").read_text()
    overview = after_init.read("research/overview.md")
    assert overview.startswith("> Other people's material") and overview.index("Predict") < overview.index("ROC curve")
    assert "<" not in overview and "x()" not in overview and "One account" in after_init.read("research/rules.md")
    assert 'Kaggle says "Roc Auc Score"' in after_init.said.stdout and "100% of" in after_init.said.stderr
    assert not list(after_init.workspace.glob(".autokg-*"))


@pytest.mark.parametrize(
    ("env", "files"),
    [
        ({"KAGGLE_API_TOKEN": "HOME/token"}, {"token": TOKEN + "\n"}),
        ({}, {".kaggle/access_token": TOKEN}),
        ({}, {".kaggle/access_token.txt": "\ufeff" + TOKEN + "\r\n"}),
        ({"KAGGLE_USERNAME": USER, "KAGGLE_KEY": KEY}, {".kaggle/kaggle.json": '{"username": "x", "key": "y"}'}),
        ({}, {".kaggle/kaggle.json": KEY_FILE}),
        ({"KAGGLE_CONFIG_DIR": "HOME/elsewhere"}, {"elsewhere/kaggle.json": KEY_FILE}),
        ({}, {".kaggle/credentials.json": oauth_file(TOKEN, 24)}),
        ({}, {".kaggle/credentials.json": oauth_file("expired", -0.1)}),
        ({"KAGGLE_API_TOKEN": "stale"}, {".kaggle/kaggle.json": KEY_FILE}),
        ({"KAGGLE_API_TOKEN": "two\nlines"}, {".kaggle/kaggle.json": KEY_FILE}),
    ],
)
def test_every_form_of_login_works_and_is_kept_out_of_text(box, desk, capsys, env, files):
    del os.environ["KAGGLE_API_TOKEN"]
    os.environ.update({name: value.replace("HOME", str(box.home)) for name, value in env.items()}, VERBOSE="1")
    for name, text in files.items():
        (box.home / name).parent.mkdir(exist_ok=True)
        (box.home / name).write_text(text)
    assert [finding.status for finding in preflight_kaggle.findings(desk.workspace, Config())] == ["ok", "ok"]
    secret = KEY if KEY in f"{env}{files}" else TOKEN
    assert secret not in redactor()(f"cat says {secret}") and capsys.readouterr() == ("", "")


def test_without_a_login_nothing_is_sent_and_the_way_by_hand_is_shown(box, kaggle):
    del box.env["KAGGLE_API_TOKEN"]
    said = box.run("init", SLUG, code=1).stderr
    assert "no Kaggle login" in said and "kaggle.com/settings" in said
    assert f"autokg init {SLUG} --data" in said and f"competitions/{SLUG}/submissions" in said
    assert kaggle.calls == [] and list(box.workspace.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "terms", "expected"),
    [
        ("twons", {}, ("no competition called twons", "searchQuery=twons")),
        (SLUG, {"userHasEntered": False}, ("not accepted the rules", f"{SLUG}/rules")),
        (SLUG, {"submissionsDisabled": True}, ("is closed", f"{SLUG}/data")),
        (SLUG, {"userHasEntered": False, "newEntrantDeadline": stamp(1e9)}, ("new entrants", f"competitions/{SLUG}")),
        ("my data/", {}, ("neither the name nor the address", "--data")),
    ],
)
def test_each_refusal_has_its_own_message_and_link(box, kaggle, run_init, name, terms, expected):
    kaggle.competition |= terms
    said = refusal(run_init, name)
    assert all(part in said for part in expected) and list(box.workspace.iterdir()) == []


def test_a_refused_login_is_named_but_not_shown(run_init):
    os.environ["KAGGLE_API_TOKEN"] = "made-up-but-stale"
    said = refusal(run_init)
    assert "refused the token in KAGGLE_API_TOKEN" in said and "made-up" not in said


def test_check_warns_of_rules_that_are_not_accepted(desk, kaggle):
    kaggle.competition["userHasEntered"] = False
    login, competition = preflight_kaggle.findings(desk.workspace, Config())
    assert (login.status, competition.status) == ("ok", "warn") and "/rules" in competition.remedy


def test_a_competition_that_has_ended_serves_for_practice(kaggle, run_init, capsys):
    kaggle.competition["deadline"] = stamp(time.time() - 86_400)
    run_init()
    assert "late submissions are scored" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "page", "metric", "warning"),
    [
        ("LogLoss", "", "log_loss", ""),
        ("Categorization Accuracy", "AUC", "accuracy", "but the overview says"),
        ("F1 Score", "the macro F1", "f1_macro", ""),
        ("MAP@{K}", "MAP@2", "map@2", ""),
        ("Town Score", "AUC", "auc", "no metric known here"),
    ],
)
def test_the_metric_is_kaggles_and_outlasts_a_revision(box, kaggle, run_init, name, page, metric, warning):
    kaggle.competition["evaluationMetric"] = name
    kaggle.pages["Evaluation"] = page and f"Submissions are evaluated on {page}."
    competition = run_init()
    assert competition.metric == metric and [warning in one for one in competition.warnings] == [True] * bool(warning)
    revised = creation.revised(Workspace(box.workspace), competition, Overrides(folds=3)).competition
    assert (revised.metric, revised.host) == (metric, competition.host)


def test_kaggles_spellings_of_metrics():
    spellings = {
        "Root Mean Squared Logarithmic Error": "rmsle", "RMSE": "rmse", "Multiclass Loss": "log_loss",
        "QuadraticWeightedKappa": "qwk", "Area Under Receiver Operating Characteristic Curve": "auc", "R2 Score": "r2",
        "MeanFScore": "f1_micro", "Mean Absolute Error": "mae", "Matthews Corrcoef": "mcc", "NormalizedGini": "gini",
    }  # fmt: skip
    assert {name: metric_names.in_name(name)[::2] for name in spellings} == {
        name: (metrics.named(metric), ()) for name, metric in spellings.items()
    }


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(max_size=30), st.sampled_from(["", "kaggle.com/c/", "https://www.kaggle.com/competitions/"]))
def test_a_name_is_safe_in_a_path_or_refused(text, start):
    try:
        slug = slug_of(start + text)
    except UserError:
        return
    assert slug in text and slug.isascii() and slug.replace("-", "").replace("_", "").isalnum()


def grow(kaggle):
    """Beyond the size of the pieces in which it is read."""
    kaggle.files["notes.bin"] = os.urandom(300_000)
    kaggle.archive = zipped(kaggle.files)


def test_a_download_goes_on_after_a_drop_and_in_a_later_init(box, kaggle, run_init):
    grow(kaggle)
    kaggle.fail("download", 150_000, *["drop"] * 3)
    assert "goes on from there" in refusal(run_init)
    kaggle.fail("DownloadDataFiles", Refusal(429, "Slow down"))
    assert run_init().warnings == []
    assert len(kaggle.ranges) == 1 and kaggle.ranges[0] > 100_000
    assert (box.workspace / "data/raw/notes.bin").read_bytes() == kaggle.files["notes.bin"]


def test_a_part_of_data_that_has_since_changed_is_not_used(box, kaggle, run_init):
    grow(kaggle)
    kaggle.fail("download", 150_000, *["drop"] * 3)
    refusal(run_init)
    grow(kaggle)
    run_init()
    assert kaggle.ranges == [] and (box.workspace / "data/raw/notes.bin").read_bytes() == kaggle.files["notes.bin"]


@pytest.mark.parametrize("gives_md5", [True, False])
def test_a_damaged_download_is_noticed_and_not_kept(kaggle, run_init, gives_md5):
    kaggle.gives_md5 = gives_md5
    kaggle.fail("download", "garble")
    assert "checksum is wrong" in refusal(run_init)
    assert run_init().test_rows == 100


def test_a_file_that_is_listed_on_a_later_page_and_missing_is_named(kaggle, run_init):
    kaggle.page_size = 1
    kaggle.files["extra.csv"] = b"1"
    assert "extra.csv" in run_init().warnings[0]


@pytest.mark.parametrize("name", ["../../../../escaped.txt", "ABSOLUTE/escaped.txt", "..\\..\\..\\escaped.txt"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_an_archive_cannot_write_outside_the_data(box, kaggle, run_init, name, is_nested):
    bad = {name.replace("ABSOLUTE", str(box.base)): "out"}
    kaggle.archive = zipped(kaggle.files | ({"more.zip": zipped(bad)} if is_nested else bad))
    assert "outside its folder" in refusal(run_init)
    assert not list(box.base.rglob("*escaped.txt")) and not (box.workspace / "competition.json").exists()
