# shellcheck shell=bash
# A run from start to end: its loop over the rounds, its time limit, and the ways in which it stops.

RUN_BEGAN=${AUTOKG_STARTED:-0} RUN_IS_DETACHED=${AUTOKG_DETACHED:-}
unset AUTOKG_STARTED AUTOKG_DETACHED
# When the run must be over, and when work must stop so that the last blend fits. 0 is never.
RUN_ENDS=0 RUN_WORK_ENDS=0 RUN_RESERVE=0
RUN_IS_ENDING=''
# The most time that is kept back for audits, and that they get in a run which has been told to stop.
RUN_LONGEST_AUDIT=600000 RUN_LAST_AUDIT=${AUTOKG_LAST_AUDIT_MS:-5000}

# Usage: run_main WORKSPACE MILLISECONDS MAX_ROUNDS MAX_COST AGENT MODEL. autokg/cli/run.py has checked them.
run_main() {
  WORKSPACE=$1 RUN_LENGTH=$2 RUN_MAX_ROUNDS=$3 RUN_MAX_COST=$4 RUN_AGENT=$5 RUN_MODEL=$6
  state_require_jq
  ((RUN_LENGTH == 0)) || RUN_ENDS=$((RUN_BEGAN + RUN_LENGTH))
  run_reserve 500
  run_begin
  while :; do
    if [[ $STATE_PHASE == 'done' ]]; then
      settings_load
      [[ $STATE_ROUND -lt ${SETTINGS[max_rounds]} ]] || run_end_at_round_limit
      if ((PAUSES_LENGTH > 0)); then pauses_between_rounds; continue; fi
      run_end_if_due "$RUN_WORK_ENDS"
      round_start
    fi
    round_step
  done
}

run_begin() {
  # The loop writes only by relative paths, which can never lead into another workspace that takes this one's place.
  cd "$WORKSPACE" || exit 1
  # A closed pipe must not end the run between two steps. A handler, unlike an ignored signal, is not inherited.
  trap : PIPE
  trap 'run_abandon' USR1
  # The clerk shares this descriptor, so after a kill -9 the lock lasts until it has ended the agent.
  exec 9<"$WORKSPACE"
  recovery_at_start lock
  run_clear_requests
  recovery_at_start agent.recover at_start=yes
  state_load
  [[ -z $RUN_MAX_COST ]] || STATE_MAX_COST=${RUN_MAX_COST#none}
  recovery_at_start begin "length=$RUN_LENGTH" "max_rounds=$RUN_MAX_ROUNDS"
  trap 'run_interrupt' INT TERM HUP
  state_save
  if ((STATE_ROUND > 0)) && [[ $STATE_PHASE != 'done' ]]; then
    settings_load
    [[ $STATE_ROUND -le ${SETTINGS[max_rounds]} ]] || run_end_at_round_limit
    say "Resuming round $STATE_ROUND at $STATE_PHASE"
  fi
}

# Keeps time back for the last blend and review, given how many milliseconds a blend takes.
run_reserve() {
  RUN_RESERVE=$((1100 + $1 * 7 / 4))
  run_plan_time
}

run_plan_time() {
  local reserve=$RUN_RESERVE
  # An untrusted developer's last experiment must be replayed before it may join the entry.
  [[ -n ${SETTINGS[developer_is_trusted]-yes} ]] ||
    reserve=$((reserve + (RUN_LENGTH / 20 < RUN_LONGEST_AUDIT ? RUN_LENGTH / 20 : RUN_LONGEST_AUDIT)))
  RUN_WORK_ENDS=0
  ((RUN_ENDS == 0)) || RUN_WORK_ENDS=$((RUN_ENDS - (reserve < RUN_LENGTH / 3 ? reserve : RUN_LENGTH / 3)))
  ((BOARD_WORK_ENDS == 0 || (RUN_WORK_ENDS > 0 && RUN_WORK_ENDS < BOARD_WORK_ENDS))) || RUN_WORK_ENDS=$BOARD_WORK_ENDS
}

# Usage: run_shift MILLISECONDS. For a clock that has been set. The competition's deadline is a date, and stays.
run_shift() {
  RUN_BEGAN=$((RUN_BEGAN + $1))
  ((RUN_ENDS == 0)) || RUN_ENDS=$((RUN_ENDS + $1))
  run_plan_time
}

# Usage: run_end_if_due MOMENT. Ends the run if it was asked to stop, or if that moment has come.
run_end_if_due() {
  run_is_asked_to_stop && run_stop
  clock_is_unchanged || return 0
  clock_is_past "$BOARD_WORK_ENDS" && board_end_run_at_deadline
  clock_is_past "$1" && run_end 22 'the time limit is reached'
  return 0
}

run_is_asked_to_stop() { [[ -e .autokg/.kill ]]; }

# A request that an earlier run left behind must not end this one.
run_clear_requests() { rm -f .autokg/.kill .autokg/.wake; }

# For Ctrl-C, a signal, and `--kill --now`, which the clerk passes on as one.
run_interrupt() {
  # The last audits may take long, and give way to this file.
  [[ -z $RUN_IS_ENDING ]] || { run_is_asked_to_stop || touch .autokg/.kill 2>/dev/null; return 0; }
  RUN_IS_ENDING=1
  clerk_stop
  run_stop
}

# For a workspace that has been renamed, deleted or replaced. Whatever is at its path now is the user's, and stays as it is.
run_abandon() {
  local here
  trap : USR1
  RUN_IS_ENDING=1
  filler_stop
  clerk_stop
  here=$("$AUTOKG_PYTHON" -P -c 'import os; print(os.getcwd())' 2>/dev/null)
  if [[ . -ef $WORKSPACE || ! . -ef $here ]]; then
    say_fatal "the run has ended, since its workspace $WORKSPACE has been deleted, replaced or restored from a copy." \
      'It has changed nothing there since.'
  fi
  WORKSPACE=$here
  recovery_restore
  run_fail "the run has ended, since its workspace has been moved to $here."$'\n''To go on, type this there: autokg run'
}

run_stop() {
  clock_read
  run_end 0 'stopped on request' "$(board_sooner $((CLOCK + RUN_LAST_AUDIT)) "$RUN_ENDS")"
}

run_end_at_round_limit() {
  waits_for_experiments
  board_finish
  run_end 21 "the round limit (${SETTINGS[max_rounds]}) is reached"
}

# Usage: run_end CODE REASON [DEADLINE FOR AUDITS]
run_end() {
  RUN_IS_ENDING=1
  filler_stop
  if ! recovery_retry conclude "code=$1" "reason=$2" "deadline=${3:-$RUN_ENDS}"; then
    waits_disk_is_low || run_fail "${CLERK[error]}"
    say "The run has ended: $2. The disk is too full to bring the entry up to date, which the next run does."
  fi
  run_exit "$1" "$2"
}

run_fail() {
  RUN_IS_ENDING=1
  filler_stop
  printf 'autokg: %s\n' "$1" >&2
  clerk_ask refresh_report "ended=an error: ${1%%$'\n'*}"
  run_exit 1 "an error: ${1%%$'\n'*}"
}

run_exit() {
  clerk_ask stop_worker
  notify_send end "The run has ended: $2"
  STATE_ENDED=$2 STATE_AGENT=''
  state_wait
  run_clear_requests
  clerk_stop
  exit "$1"
}
