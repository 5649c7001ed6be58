# shellcheck shell=bash
# Gets the run going again after a crash, a careless agent or a full disk. agents/guard/ does the mending.

# How often a step is tried again after it has failed, not counting waits.
MENDING_TRIES=2

# Usage: mending_at_start STEP [NAME=VALUE]... Before the run has begun, a failure is a refusal.
mending_at_start() {
  local tries=0
  until clerk_ask "$@"; do
    if [[ -n ${CLERK[is_disk_full]:-} ]] && waits_disk_is_low; then
      waits_for_disk
    elif [[ -z ${CLERK[has_died]:-} ]] || ((tries++ >= MENDING_TRIES)); then
      clerk_stop
      say_fatal "${CLERK[error]}"
    fi
  done
}

# Usage: mending_insist STEP [NAME=VALUE]... As clerk_ask, but it mends and tries again. Every step may be repeated.
mending_insist() {
  local tries=0
  until clerk_ask "$@"; do
    if [[ -z $RUN_IS_ENDING ]] && waits_disk_is_low; then
      waits_for_disk
    else
      ((tries++ < MENDING_TRIES)) || return 1
    fi
    mending_recover
  done
}

# It leaves the clerk's last reply as it was.
mending_recover() {
  local -A CLERK=()
  local tries=0
  until clerk_ask agent.recover; do
    if [[ -z $RUN_IS_ENDING ]] && waits_disk_is_low; then waits_for_disk; else ((tries++ < MENDING_TRIES)) || return 1; fi
  done
}

# Usage: mending_after_call WHETHER_THE_ENTRY_IS_DAMAGED
mending_after_call() {
  WAITS_DOUBTS_DATA=1
  waits_for_data
  detach_reopen_log
  [[ -z $1 ]] || round_settle
}
