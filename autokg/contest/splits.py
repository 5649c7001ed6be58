"""Infers how the test rows were split from the train rows, so that validation can mirror it."""

import re

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.contest import fold_files
from autokg.contest.competition import Competition, Validation
from autokg.contest.reading import columns
from autokg.contest.reading.tables import as_text, required

_FOLDS = 5
_TIME_FOLDS, _MANY_ROWS, _YEAR = 3, 150_000, 365
_TIME_WORDS = {"time", "timestamp", "date", "day", "week", "month", "year", "period", "step", "era", "season", "dt"}
_FEWEST_GROUPS = 10
# With no more groups than folds, each fold holds one out.
_FEWEST_COARSE_GROUPS = 3
# A forecast's test rows may begin within the train rows' time, but at least this share of them lies beyond it.
_LEAST_LATER = 0.2
_WIDE = 300


def infer(competition: Competition, train: pd.DataFrame, test: pd.DataFrame) -> tuple[Validation, str]:
    told = competition.overrides
    if told.time:
        column = required(told.time, test, "--time")
        if competition.columns.get(column, "number") not in ("date", "number", "code") or train[column].dtype == "str":
            raise UserError(f"--time {column} holds neither dates nor numbers.", "Name another column.")
        found = _by_time(column, train, test), "--time"
    elif told.group:
        if (column := required(told.group, train, "--group")) in competition.targets:
            raise UserError(f"--group {column} is a target.", "Name a column that says which rows belong together.")
        found = Validation("grouped", column=column), "--group"
    elif told.stratified:
        found = Validation(), "--stratified"
    else:
        found = (
            _later(competition, train, test)
            or _other_days(competition, train, test)
            or _other_groups(competition, train, test)
        )
        if found[0].scheme == "stratified":
            found = _later(competition, train, test, may_overlap=True) or found
    validation = found[0]
    validation.seed = told.seed or 0
    if validation.scheme != "time":
        units = len(train) if validation.scheme == "stratified" else len(np.unique(groups(validation, train)))
        validation.folds = told.folds or min(_FOLDS, units)
        validation.repeats = 3 if len(train) < 1000 else 2 if len(train) < 2500 else 1
        if told.folds == 1:
            validation.repeats = 1
        if max(2, validation.folds) > units:
            raise UserError(
                f"{units} rows or groups cannot make {validation.folds} folds.", "Check --folds and --group."
            )
    elif told.folds:
        validation.folds = told.folds
    return found


def take(competition: Competition, train: pd.DataFrame, assignment: np.ndarray, is_forward: bool) -> str:
    """Put a file's folds in the place of those inferred, and return the evidence.

    The scheme stays where the file keeps to it, since errors and models' inner folds go by it too.
    """
    told, validation, fault = competition.overrides, competition.validation, ""
    if validation.scheme == "grouped":
        codes = pd.Series(groups(validation, train))
        if split := max(int((pd.Series(one).groupby(codes).nunique() > 1).sum()) for one in assignment):
            fault = f"splits {split:,} of the groups of {validation.column} between folds"
    elif validation.scheme == "time":
        spans = pd.Series(clock(train[validation.column])).groupby(assignment[0]).agg(["min", "max"])
        is_ordered = (spans["max"].to_numpy()[:-1] <= spans["min"].to_numpy()[1:]).all()
        if len(assignment) > 1 or assignment.min() >= 0 or not is_ordered:
            fault = f"does not go forward by {validation.column}, from rows marked -1"
    elif is_forward:
        raise UserError("the fold file holds forward folds.", "Name the column that they go by: add --time COLUMN.")
    if is_forward and validation.scheme == "grouped":
        fault = f"holds forward folds, and these go by the groups of {validation.column}"
    if fault and (told.group or told.time or is_forward):
        raise UserError(f"the fold file {fault}.", "Mend the file, or check --group and --time.")
    if fault:
        competition.warnings.append(f"The fold file {fault}, unlike the split of the test rows. CV may flatter.")
    if fault or validation.scheme == "stratified":
        validation = competition.validation = Validation("file", seed=validation.seed)
    validation.folds, validation.repeats = int(assignment.max()) + 1, len(assignment)
    validation.file = fold_files.digest_of(assignment)
    return f"--file, frozen as data/folds/{told.fold_file}.csv"


def is_clock(name: str, column: pd.Series) -> bool:
    """Whether it holds dates, or numbers under a name for a time."""
    return column.dtype.kind == "M" or (column.dtype.kind in "iuf" and bool(columns.words(name) & _TIME_WORDS))


def clock(column: pd.Series) -> np.ndarray:
    """A time column as numbers: days, for dates."""
    if pd.api.types.is_datetime64_any_dtype(column):
        column = (column - pd.Timestamp(0).as_unit(column.dt.unit)) / pd.Timedelta(days=1).as_unit(column.dt.unit)
    return column.to_numpy(float)


def groups(validation: Validation, table: pd.DataFrame) -> np.ndarray:
    """A number for each row's group. A row with no group is one of its own."""
    column = table[validation.column]
    if validation.span:
        column = pd.Series(np.floor(clock(column) / validation.span))
    elif validation.before:
        column = _prefix(column, validation.before)
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _prefix(column: pd.Series, separator: str) -> pd.Series:
    return as_text(column).str.replace(f"{re.escape(separator)}[^{re.escape(separator)}]*$", "", regex=True)


def _by_time(column: str, train: pd.DataFrame, test: pd.DataFrame) -> Validation:
    past, future = clock(train[column]), clock(test[column])
    moments = np.unique(past[~np.isnan(past)])
    if len(moments) < 2:
        raise UserError(f"{column} has only one value in the train table.", "Name another column with --time.")
    step = float(np.median(np.diff(moments)))
    history = moments[-1] - moments[0] + step
    ahead = np.nanmax(future) - moments[-1]
    # Each fold must be left a fair share of the history to learn from: a whole year's seasons, where there are more.
    has_seasons = train[column].dtype.kind == "M" and history > 1.4 * _YEAR
    spare = history - max(history / 4, _YEAR * has_seasons)
    span = float(max(step, min(ahead if ahead > 0 else history / 5, history / 3, spare / 2 // step * step)))
    most = _TIME_FOLDS if len(train) > _MANY_ROWS else _FOLDS
    return Validation("time", int(np.clip(1.01 * spare // span, 1, most)), column=column, span=span)


def _later(
    competition: Competition, train: pd.DataFrame, test: pd.DataFrame, *, may_overlap: bool = False
) -> tuple[Validation, str] | None:
    dates = [name for name, kind in competition.columns.items() if kind == "date"]
    counters = [
        name for name, kind in competition.columns.items()
        if kind in ("number", "code") and columns.words(name) & _TIME_WORDS
    ]  # fmt: skip
    for name in dates + counters:
        past, future = train[name].dropna(), test[name].dropna()
        if past.nunique() < 3 or len(past) < 0.9 * len(train) or future.empty:
            continue
        if (future >= past.max()).mean() > 0.95 and (future > past.max()).mean() > 0.5:
            return _by_time(name, train, test), f"the test rows' {name} comes after the train rows'"
        later = (future > past.max()).mean()
        if may_overlap and later >= _LEAST_LATER:
            evidence = f"the test rows' {name} begins within the train rows', and {later:.0%} of them come after"
            return _by_time(name, train, test), evidence
    return None


def _other_days(competition: Competition, train: pd.DataFrame, test: pd.DataFrame) -> tuple[Validation, str] | None:
    """Whole days were held out, between the train days."""
    for name in (name for name, kind in competition.columns.items() if kind == "date"):
        days, test_days = (pd.Series(np.floor(clock(table[name]))).dropna() for table in (train, test))
        if days.nunique() >= 2 * _FEWEST_GROUPS and _are_apart(days, test_days):
            span = max(1, min(_usual_run(test_days), _usual_run(days) // 2, days.nunique() // (2 * _FEWEST_GROUPS)))
            evidence = f"the test rows lie on other days than the train rows, {_usual_run(test_days)} in a row"
            return Validation("grouped", column=name, span=float(span)), evidence
    return None


def _usual_run(days: pd.Series) -> int:
    distinct = np.unique(days)
    return int(np.median(np.bincount(np.cumsum(np.diff(distinct, prepend=distinct[0]) > 1))))


def _other_groups(competition: Competition, train: pd.DataFrame, test: pd.DataFrame) -> tuple[Validation, str]:
    """Grouped folds, or else stratified ones, with what those do not mirror."""
    candidates = [
        (Validation("grouped", column=name), train[name], test[name])
        for name in _with_new_values(competition, train, test)
        if competition.columns[name] != "number" or (train[name].dropna().head(1000) % 1 == 0).all()
    ]
    identity = competition.id_column
    for separator in "_-/:." if train[identity].dtype == "str" and identity not in competition.columns else "":
        if test[identity].head(200).str.contains(separator, regex=False).all():
            prefixes = [_prefix(table[identity], separator) for table in (train, test)]
            candidates.append((Validation("grouped", column=identity, before=separator), prefixes[0], prefixes[1]))
    known = [(one, seen.dropna(), unseen.dropna()) for one, seen, unseen in candidates if seen.notna().mean() > 0.5]
    apart = [(seen.nunique(), one) for one, seen, unseen in known if _are_apart(seen, unseen)]
    # Finer groups usually lie within the coarsest. But where all are few, the coarser are traits of the finest.
    many = sorted((pair for pair in apart if pair[0] >= _FEWEST_GROUPS), key=lambda pair: pair[0])
    few = sorted((pair for pair in apart if not pair[1].before), key=lambda pair: -pair[0])
    if many or (few and few[0][0] >= _FEWEST_COARSE_GROUPS):
        validation = (many or few)[0][1]
        what = f"the part of {identity} before '{validation.before}'" if validation.before else validation.column
        return validation, f"{what} recurs among the train rows, and the test rows have other values"
    if few:
        count, name = few[0][0], few[0][1].column
        advice = f"; --group '{name}' holds out each in turn" if count > 1 else ""
        return Validation(), f"the test rows are of another {name}, but train has only {count} of those{advice}"
    for one, seen, unseen in known:
        expected, found = seen.duplicated(keep=False).mean(), unseen.isin(seen.unique()).mean()
        if not one.before and expected - found >= max(0.2, 4 * np.sqrt(0.25 / max(1, len(unseen)))):
            flag = "--time" if seen.dtype.kind in "iuf" and (unseen > seen.max()).mean() >= _LEAST_LATER else "--group"
            shift = f"{1 - found:.0%} of the test rows have a {one.column} that train lacks"
            return Validation(), f"a guess: {shift}, which these folds do not mirror. See {flag} '{one.column}'"
    return Validation(), _beyond(competition, train, test) or "no column puts the test rows later or in other groups"


def _with_new_values(competition: Competition, train: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    """The columns that could hold groups. Of a wide table, a few test rows rule most of them out."""
    names = [name for name, kind in competition.columns.items() if kind in ("category", "code", "text", "number")]
    if len(names) <= _WIDE:
        return names
    seen, unseen = (side.iloc[:: len(side) // rows + 1][names].to_numpy() for side, rows in ((train, 200), (test, 5)))
    repeats = (seen[1:] == seen[:1]).any(axis=0) | (seen[:-1] == seen[-1:]).any(axis=0) | (len(train) > 200)
    is_new = np.mean([(seen != row).all(axis=0) for row in unseen], axis=0) > 0.9
    return [name for name, fits in zip(names, repeats & is_new, strict=True) if fits][:_WIDE]


def _beyond(competition: Competition, train: pd.DataFrame, test: pd.DataFrame) -> str | None:
    """A column that is not known to be a time, or goes the wrong way, and in which the test rows lie apart."""
    for name, kind in list(competition.columns.items())[:_WIDE]:
        if kind in ("number", "date") and len(past := (ours := clock(train[name]))[~np.isnan(ours)]) >= 20:
            future = clock(test[name])
            if (later := (future > past.max()).mean()) >= 0.5:
                shift = f"{name} is higher in {later:.0%} of the test rows than in any train row"
                return f"a guess: {shift}, which these folds do not mirror. If it is a time: --time '{name}'"
            if kind == "date" and (future < past.min()).mean() >= 0.5:
                return f"a guess: the test rows' {name} comes before the train rows'. See --group '{name}'"
    return None


def _are_apart(seen: pd.Series, unseen: pd.Series) -> bool:
    """After a random split, a test value would be in train about as often as a train value is there twice."""
    expected = seen.duplicated(keep=False).mean()
    recurs = expected >= 0.2 and expected * len(unseen) >= 10
    return bool(recurs and unseen.isin(seen.unique()).mean() <= 0.05 * expected)
