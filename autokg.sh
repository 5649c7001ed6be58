#!/usr/bin/env bash
# autokg: an autonomous Kaggle competitor. Python parses each command, and starts the loop in lib/ as `__run`.
#
# There is no errexit here or in lib/: a failing agent or check is an everyday event, and must not end a run.

if ((BASH_VERSINFO[0] < 4)); then
  for newer in /opt/homebrew/bin/bash /usr/local/bin/bash; do
    [[ -x $newer && $newer != "$BASH" ]] && exec "$newer" "$0" "$@"
  done
  echo 'autokg: this needs Bash 4 or newer. On macOS: brew install bash' >&2
  exit 1
fi
set -u

self=${BASH_SOURCE[0]}
[[ $self == */* ]] || self=./$self
while [[ -L $self ]]; do
  target=$(readlink "$self")
  if [[ $target == /* ]]; then self=$target; else self=${self%/*}/$target; fi
done
AUTOKG_ROOT=$(CDPATH='' cd -P -- "${self%/*}" && pwd)
export AUTOKG_BASH=$BASH

source "$AUTOKG_ROOT/lib/say.sh"
source "$AUTOKG_ROOT/lib/python.sh"
source "$AUTOKG_ROOT/lib/clock.sh"

command=${1---help}
# Python finds a command that stands behind its options.
[[ $command != -* || " $*" != *' '[!-]* ]] || command=''
case $command in
  __run) python_find ;;
  --version | -V) printf 'autokg %s\n' "$(<"$AUTOKG_ROOT/VERSION")"; exit ;;
  --help | -h) exec cat "$AUTOKG_ROOT/lib/help.txt" ;;
  help) exec "$BASH" "$self" "${@:2}" --help ;;
  completion)
    [[ $# == 2 && -f $AUTOKG_ROOT/lib/completion/autokg.$2 ]] || python_exec "$@"
    exec cat "$AUTOKG_ROOT/lib/completion/autokg.$2" ;;
  # A Tab must neither start an installation nor print an error.
  __complete) "${AUTOKG_PYTHON:-$AUTOKG_ROOT/.venv/bin/python}" -P -m autokg.cli.complete "${@:2}" 2>/dev/null; exit 0 ;;
  # A run's time limit counts from here.
  *) clock_read; AUTOKG_STARTED=$CLOCK python_exec "$@" ;;
esac

source "$AUTOKG_ROOT/lib/clerk.sh"
source "$AUTOKG_ROOT/lib/recovery.sh"
source "$AUTOKG_ROOT/lib/state.sh"
source "$AUTOKG_ROOT/lib/settings.sh"
source "$AUTOKG_ROOT/lib/waits.sh"
source "$AUTOKG_ROOT/lib/notify.sh"
source "$AUTOKG_ROOT/lib/approvals.sh"
source "$AUTOKG_ROOT/lib/board.sh"
source "$AUTOKG_ROOT/lib/changes.sh"
source "$AUTOKG_ROOT/lib/agent.sh"
source "$AUTOKG_ROOT/lib/checks.sh"
source "$AUTOKG_ROOT/lib/filler.sh"
source "$AUTOKG_ROOT/lib/phase.sh"
source "$AUTOKG_ROOT/lib/pauses.sh"
source "$AUTOKG_ROOT/lib/round.sh"
source "$AUTOKG_ROOT/lib/run.sh"
run_main "${@:2}"
