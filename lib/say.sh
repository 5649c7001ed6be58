# shellcheck shell=bash
# What the Bash side prints.

# A line of a run's progress, with the time since the run began.
say() {
  local elapsed=$((SECONDS - RUN_BEGAN_SECONDS))
  printf '%d:%02d:%02d  %s\n' $((elapsed / 3600)) $((elapsed / 60 % 60)) $((elapsed % 60)) "$1"
}

# Usage: say_fatal CAUSE [REMEDY]
say_fatal() {
  printf 'autokg: %s\n' "${1//[$'\001'-$'\010'$'\013'-$'\037']/?}" >&2
  (($# < 2)) || printf '%s\n' "$2" >&2
  exit 1
}
