# shellcheck shell=bash
# The loop's use of the host: research, submissions and the deadline. No failure here may end a run, so
# nothing here uses clerk_require.

# The competition's deadline, and when work must stop so that the last entry is in by then. 0 is never.
BOARD_DEADLINE=0 BOARD_WORK_ENDS=0
# From the last poll: the statuses of the open submissions, and `outage` or `refusal` if the host is in the way.
BOARD_OPEN='' BOARD_TROUBLE=''
BOARD_LAST_ERROR=''
BOARD_DAY=86400000
# How long a score is waited for before the rounds go on without it.
BOARD_SCORE_TIMEOUT=$((4 * ${AUTOKG_BACK_OFF_MS:-30000}))

# A deadline that had passed when the run began is no limit: Kaggle scores late submissions.
board_set_deadline() {
  local deadline=${SETTINGS[deadline]} margin=${SETTINGS[deadline_margin]} left
  left=$((deadline - RUN_BEGAN))
  BOARD_DEADLINE=0 BOARD_WORK_ENDS=0
  if ((left > 0)); then
    BOARD_DEADLINE=$deadline
    BOARD_WORK_ENDS=$((BOARD_DEADLINE - (margin < left / 2 ? margin : left / 2)))
  fi
  run_plan_time
}

board_research() {
  [[ ${SETTINGS[host]} == kaggle ]] || return 0
  board_ask research "round=$STATE_ROUND" "until=$RUN_WORK_ENDS"
  # It may have learnt of a new deadline.
  settings_load
}

# Advances the open submissions. It never waits for a notebook, a score or a slot.
board_poll() {
  BOARD_OPEN='' BOARD_TROUBLE=''
  [[ -n ${SETTINGS[host]} ]] && board_ask poll "until=$RUN_ENDS" || return 0
  BOARD_OPEN=${CLERK[open]} BOARD_TROUBLE=${CLERK[trouble]}
}

# Usage: board_submit WHAT REASON. The reviewer's request. Waits for its score, or fails with CLERK[error].
board_submit() {
  local number is_new
  clerk_ask board.request "what=$1" "reason=$2" by=reviewer || return
  number=${CLERK[number]} is_new=${CLERK[is_new]}
  board_say "${CLERK[news]}"
  board_poll
  agent_deadline reviewer
  clock_read
  [[ ${SETTINGS[takes]} == notebooks ]] ||
    board_wait 'sending|pending' "$(board_sooner $((CLOCK + BOARD_SCORE_TIMEOUT)) "$AGENT_DEADLINE")"
  clerk_ask board.outcome "number=$number" "is_new=$is_new" || return
  [[ -n $is_new && -z $BOARD_TROUBLE ]] || say "${CLERK[line]}"
}

# With no round left to go on with, a notebook that is running is worth waiting for.
board_finish() {
  board_poll
  board_wait 'building|sending' "$RUN_WORK_ENDS"
  clock_read
  board_wait pending "$(board_sooner $((CLOCK + BOARD_SCORE_TIMEOUT)) "$RUN_WORK_ENDS")"
  if clock_is_past "$BOARD_WORK_ENDS"; then board_end_run_at_deadline; fi
}

board_end_run_at_deadline() {
  local until
  until=$(board_sooner "$BOARD_DEADLINE" "$RUN_ENDS")
  filler_stop
  say "Work stops here: the deadline is ${SETTINGS[deadline_text]}"
  if board_ask entry "until=$until" && [[ -n ${CLERK[is_unsent]} ]]; then
    if [[ ${SETTINGS[submit]} == auto ]]; then
      board_ask request what=best 'reason=the last entry before the deadline' by=deadline
    else
      say "The best entry has not been sent, since kaggle.submit is ${SETTINGS[submit]}. Send it now: autokg submit"
      notify_send needs_you "The best entry has not been sent, and the deadline is ${SETTINGS[deadline_text]}. Run: autokg submit"
    fi
  fi
  board_poll
  # Now an outage is waited out, and so is the day if another begins in time.
  while board_may_yet_send && board_wait_a_moment "$until" 'the last submission'; do :; done
  state_wait
  clock_read
  board_wait pending "$(board_sooner $((CLOCK + BOARD_SCORE_TIMEOUT)) "$until")"
  notify_send needs_you "Tick your final submissions before ${SETTINGS[deadline_text]}. See: autokg finals"
  run_end 22 "the competition's deadline is near"
}

board_may_yet_send() {
  [[ $BOARD_OPEN =~ building|sending && ${SETTINGS[submit]} != never ]] && return
  [[ $BOARD_OPEN == *waiting* && ${SETTINGS[submit]} != never ]] || return
  clock_read
  [[ -n $BOARD_TROUBLE ]] || ((CLOCK / BOARD_DAY < (BOARD_DEADLINE - 1) / BOARD_DAY))
}

# Usage: board_wait STATUSES MOMENT. Waits while a submission has one of these statuses and Kaggle is answering.
board_wait() {
  while [[ $BOARD_OPEN =~ $1 && -z $BOARD_TROUBLE ]] && board_wait_a_moment "$2" 'a submission'; do :; done
  [[ $STATE_WAITING == null ]] || state_wait
}

# Usage: board_wait_a_moment MOMENT WHAT. Fails once that moment has come, or the run is asked to stop.
board_wait_a_moment() {
  if run_is_asked_to_stop || clock_is_past "$1"; then return 1; fi
  [[ $STATE_WAITING == *"Kaggle, with $2"* ]] || state_wait "Kaggle, with $2"
  sleep 0.25
  board_poll
}

# Prints the sooner of two moments, of which 0 is never.
board_sooner() { printf '%s\n' $(($2 == 0 || ($1 > 0 && $1 < $2) ? $1 : $2)); }

# Usage: board_ask STEP [NAME=VALUE]... Prints the step's news or, once, its error.
board_ask() {
  if clerk_ask "board.$1" "${@:2}"; then board_say "${CLERK[news]:-}"; return 0; fi
  [[ ${CLERK[error]} == "$BOARD_LAST_ERROR" ]] || board_say "Trouble with the board: ${CLERK[error]}"
  BOARD_LAST_ERROR=${CLERK[error]}
  return 1
}

board_say() {
  local line
  [[ -z $1 ]] || while IFS= read -r line; do say "$line"; done <<<"$1"
}
