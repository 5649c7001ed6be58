# shellcheck shell=bash
# Retries steps after a crash, a careless agent or a full disk. autokg/loop/recovery/ restores the files.

# How often a step is tried again after it has failed, not counting waits.
RECOVERY_TRIES=2

# Usage: recovery_at_start STEP [NAME=VALUE]... For steps before the run has begun, whose failure is fatal.
recovery_at_start() {
  local tries=0
  until clerk_ask "$@"; do
    if [[ -n ${CLERK[is_disk_full]:-} ]] && waits_disk_is_low; then
      waits_for_disk
    elif [[ -z ${CLERK[has_died]:-} ]] || ((tries++ >= RECOVERY_TRIES)); then
      clerk_stop
      say_fatal "${CLERK[error]}"
    fi
  done
}

# Usage: recovery_retry STEP [NAME=VALUE]... clerk_ask, with recovery and retries. Every step is idempotent.
recovery_retry() {
  local tries=0
  until clerk_ask "$@"; do
    if [[ -z $RUN_IS_ENDING ]] && waits_disk_is_low; then
      waits_for_disk
    else
      ((tries++ < RECOVERY_TRIES)) || return 1
    fi
    recovery_restore
  done
}

# Restores the state files, and preserves the clerk's last reply.
recovery_restore() {
  local -A CLERK=()
  local tries=0
  until clerk_ask agent.recover; do
    if [[ -z $RUN_IS_ENDING ]] && waits_disk_is_low; then waits_for_disk; else ((tries++ < RECOVERY_TRIES)) || return 1; fi
  done
}

# Usage: recovery_after_call WHETHER_THE_ENTRY_IS_DAMAGED
recovery_after_call() {
  WAITS_MUST_CHECK_DATA=1
  waits_for_data
  # The loop and the clerk would go on writing to a deleted log, which nobody can read.
  if [[ -n $RUN_IS_DETACHED && -d .autokg && ! -e .autokg/run.log ]]; then
    exec >>.autokg/run.log 2>&1
    say 'An agent has deleted this log, which starts again here. See autokg status.'
    clerk_stop
    recovery_restore
  fi
  [[ -z $1 ]] || round_settle
}
