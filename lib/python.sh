# shellcheck shell=bash
# Finds the Python that has autokg's packages. In a checkout, it has install.sh get whatever is missing.

PYTHON_IS_GIVEN=${AUTOKG_PYTHON:+yes}

python_find() {
  local venv=$AUTOKG_ROOT/.venv wanted
  # Labels and names may hold any letter, whatever the locale can spell.
  export PYTHONUTF8=1
  [[ -n ${AUTOKG_PYTHON:-} ]] && return
  [[ -f $AUTOKG_ROOT/install.sh ]] || say_fatal 'this copy is part of a Python package.' 'Run the autokg command instead.'
  wanted=$AUTOKG_ROOT$'\n'$(<"$AUTOKG_ROOT/pyproject.toml")$'\n'$(<"$AUTOKG_ROOT/constraints.txt")
  if [[ ! -x $venv/bin/python || ! -f $venv/.installed || $(<"$venv/.installed") != "$wanted" ]]; then
    "$BASH" "$AUTOKG_ROOT/install.sh" --no-link || exit 1
  fi
  AUTOKG_PYTHON=$venv/bin/python
}

# -P keeps the current folder off the import path, so that a user's random.py cannot stand in for the real one.
python_exec() {
  python_find
  exec "$AUTOKG_PYTHON" -P -m autokg.cli "$@"
}
