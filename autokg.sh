#!/usr/bin/env bash
# autokg: an autonomous Kaggle competitor. This file routes a command to lib/ or to Python.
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
source "$AUTOKG_ROOT/lib/help.sh"
source "$AUTOKG_ROOT/lib/python.sh"
source "$AUTOKG_ROOT/lib/json.sh"
source "$AUTOKG_ROOT/lib/workspace.sh"
source "$AUTOKG_ROOT/lib/clock.sh"
source "$AUTOKG_ROOT/lib/comments.sh"
source "$AUTOKG_ROOT/lib/stop.sh"
source "$AUTOKG_ROOT/lib/clerk.sh"
source "$AUTOKG_ROOT/lib/state.sh"
source "$AUTOKG_ROOT/lib/settings.sh"
source "$AUTOKG_ROOT/lib/limits.sh"
source "$AUTOKG_ROOT/lib/waits.sh"
source "$AUTOKG_ROOT/lib/notify.sh"
source "$AUTOKG_ROOT/lib/approvals.sh"
source "$AUTOKG_ROOT/lib/board.sh"
source "$AUTOKG_ROOT/lib/changes.sh"
source "$AUTOKG_ROOT/lib/agent.sh"
source "$AUTOKG_ROOT/lib/checks.sh"
source "$AUTOKG_ROOT/lib/phase.sh"
source "$AUTOKG_ROOT/lib/round.sh"
source "$AUTOKG_ROOT/lib/run.sh"
source "$AUTOKG_ROOT/lib/detach.sh"
source "$AUTOKG_ROOT/lib/monitor.sh"
source "$AUTOKG_ROOT/lib/demo.sh"
source "$AUTOKG_ROOT/lib/completion.sh"

[[ ${1:-} != __complete ]] || { completion_words "${@:2}"; exit 0; }

# Options may come before the command. Those whose value could be taken for one are known here. After any other, a
# word is its value if it is no command and one follows.
options=()
while [[ ${1:-} == -* ]]; do
  case $1 in
    --agent | --model | --max-rounds | --time-limit | --max-cost | --data | --spec | --from-table | --answers | \
      --metric | --target | --id | --kind | --train | --test | --sample | --group | --time | --folds | --type | \
      --seed | --category | --parent)
      (($# > 1)) || say_fatal "$1 needs a value." 'See autokg --help.'
      options+=("$1" "$2")
      shift 2 ;;
    *)
      if (($# > 2)) && [[ $1 != *=* && $2 != -* ]] && ! help_has_command "$2" && help_has_command "${@:3}"; then
        options+=("$1")
        shift
      fi
      options+=("$1")
      shift ;;
  esac
done
if (($#)); then command=$1; shift; else command=${options[0]:---help}; options=("${options[@]:1}"); fi
if [[ $command =~ ^(experiment|validation|data)$ && $# -gt 0 ]]; then
  set -- "$1" ${options[@]+"${options[@]}"} "${@:2}"
else
  set -- ${options[@]+"${options[@]}"} "$@"
fi

case $command in
  run) monitor_run "$@" ;;
  --monitor) monitor_main "$@" ;;
  comment) comments_main "$@" ;;
  comments) comments_review "$@" ;;
  approve | reject) approvals_main "$command" "$@" ;;
  demo) demo_main "$@" ;;
  --kill) stop_main "$@" ;;
  --now) [[ ${1:-} == --kill ]] || help_unknown --now; stop_main --now "${@:2}" ;;
  --reset-rate-limit) limits_reset "$@" ;;
  completion) completion_main "$@" ;;
  --version | -V) printf 'autokg %s\n' "$(<"$AUTOKG_ROOT/VERSION")" ;;
  --help | -h) help_main ;;
  help) (($#)) && exec "$BASH" "$self" "$@" --help; help_main ;;
  init | task | check | status | scores | experiment | blend | validate | submit | knowledge | cases | campaign | \
    finals | export | report | clean | validation | data)
    python_exec "$command" "$@" ;;
  *) help_unknown "$command" ;;
esac
