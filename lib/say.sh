# shellcheck shell=bash
# What the Bash side prints. Control characters become question marks, so that a terminal obeys no one's text.

# A line of a run's progress, with the time since the run began.
say() {
  local CLOCK elapsed line
  clock_read
  elapsed=$((CLOCK > RUN_BEGAN ? (CLOCK - RUN_BEGAN) / 1000 : 0))
  printf -v line '%d:%02d:%02d  %s' $((elapsed / 3600)) $((elapsed / 60 % 60)) $((elapsed % 60)) "$1"
  say_plain "$line" 2>/dev/null
}

say_plain() {
  # Bytes, whatever the locale: the second pattern is the UTF-8 form of the 8-bit controls.
  local LC_ALL=C text
  text=${1//[$'\001'-$'\010'$'\013'-$'\037'$'\177']/?}
  printf '%s\n' "${text//$'\302'[$'\200'-$'\237']/?}"
}

# Usage: say_fatal CAUSE [REMEDY]
say_fatal() {
  say_plain "autokg: $1" >&2
  (($# < 2)) || say_plain "$2" >&2
  exit 1
}
