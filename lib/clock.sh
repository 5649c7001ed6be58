# shellcheck shell=bash
# The time, in milliseconds since the epoch.

# The wall clock's offset from the monotonic clock at the clerk's last reply, and how often the wall clock was set.
CLOCK_OFFSET='' CLOCK_CHANGES=0 CLOCK_LAST_CHECK=0

# Sets CLOCK. It is called too often to be worth a subshell.
clock_read() {
  if [[ -n ${EPOCHREALTIME:-} ]]; then
    CLOCK=$((${EPOCHREALTIME//[^0-9]/} / 1000))
  else
    CLOCK=$(($(date +%s) * 1000 + 500))
  fi
}

# Usage: clock_follow OFFSET. If the clock has been set, deadlines that came from durations move with it.
clock_follow() {
  local step=$(($1 - ${CLOCK_OFFSET:-$1}))
  ((${step#-} > 2000)) || { : "${CLOCK_OFFSET:=$1}"; return 0; }
  CLOCK_OFFSET=$1 CLOCK_CHANGES=$((CLOCK_CHANGES + 1))
  run_shift "$step"
  agent_shift "$step"
  local -A CLERK=()
  clerk_ask limits.shift "clock_change=$step"
  say "The clock has been set $( ((step > 0)) && echo forward || echo back) by $(waits_length "${step#-}"). Limits keep their lengths."
}

# Fails if the clock has just been set. The clerk is asked only if the time has jumped since the last check.
clock_is_unchanged() {
  local before=$CLOCK_LAST_CHECK changes=$CLOCK_CHANGES
  local -A CLERK=()
  clock_read
  CLOCK_LAST_CHECK=$CLOCK
  ((CLOCK >= before && CLOCK < before + 2000)) || clerk_ask clock
  ((CLOCK_CHANGES == changes))
}

# Whether the moment has come. 0 is never.
clock_is_past() {
  clock_read
  (($1 > 0 && CLOCK >= $1))
}
