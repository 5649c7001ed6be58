# shellcheck shell=bash
# A round whose plan asks for no experiment: it calls no agent that would have nothing to do, and the loop slows down.

# The pause that follows this round, in milliseconds, and why. Each run starts without one.
PAUSES_LENGTH=0 PAUSES_CAUSE=''
# How many rounds in a row have ended in a pause, and whether the user has heard that nothing is left.
PAUSES_IN_A_ROW=0 PAUSES_HAS_NOTIFIED=''
# The comments that the planner has seen, which therefore end no pause.
PAUSES_COMMENTS='' PAUSES_TICKS=0
PAUSES_FIRST=$((4 * ${AUTOKG_BACK_OFF_MS:-30000})) PAUSES_LONGEST=21600000

# Succeeds if the plan asks for no experiment, once it has waited for the next result of those that are running.
pauses_skip_development() {
  local reason doublings=$PAUSES_IN_A_ROW
  clerk_require round.plan "round=$STATE_ROUND"
  [[ -n ${CLERK[is_empty]} ]] || { PAUSES_IN_A_ROW=0 PAUSES_HAS_NOTIFIED=''; return 1; }
  reason=${CLERK[reason]:+: ${CLERK[reason]%.}} PAUSES_COMMENTS=$AGENT_COMMENTS
  PAUSES_CAUSE="the planner needs no new experiment$reason"
  if [[ -n ${CLERK[is_exhausted]} ]]; then
    PAUSES_CAUSE="the planner has nothing left to try$reason" doublings=$((doublings + 4))
    [[ -n $PAUSES_HAS_NOTIFIED ]] || notify_send needs_you "${PAUSES_CAUSE^}. Give it an idea: autokg comment \"TEXT\""
    PAUSES_HAS_NOTIFIED=yes
  fi
  say "Round $STATE_ROUND: $PAUSES_CAUSE"
  PAUSES_LENGTH=$((PAUSES_FIRST << (doublings < 16 ? doublings : 16)))
  ((PAUSES_LENGTH < PAUSES_LONGEST)) || PAUSES_LENGTH=$PAUSES_LONGEST
  clerk_require pending
  [[ -n ${CLERK[running]} ]] || return 0
  pauses_wait 0 "the result of ${CLERK[running]}" "$STATE_ROUND"
  PAUSES_LENGTH=0
}

# Succeeds if the round has no result to review, and no new entry that could be submitted.
pauses_skip_review() {
  clerk_require round.plan "round=$STATE_ROUND"
  [[ -n ${CLERK[is_empty]} ]] || return
  clerk_require round.news "round=$STATE_ROUND" known_comments=
  [[ -z ${CLERK[has_results]} ]] || { PAUSES_LENGTH=0; return 1; }
  [[ -z ${CLERK[has_entry]} || ${SETTINGS[submit]} == never ]]
}

pauses_between_rounds() {
  clock_read
  pauses_wait $((CLOCK + PAUSES_LENGTH)) "$PAUSES_CAUSE. A comment or a new result ends the wait" $((STATE_ROUND + 1))
  PAUSES_LENGTH=0 PAUSES_IN_A_ROW=$((PAUSES_IN_A_ROW + 1))
}

# Usage: pauses_wait MOMENT CAUSE ROUND. ROUND is the one that would review a result.
pauses_wait() {
  PAUSES_TICKS=0
  waits_until "$1" "$2" '' pauses_has_news "$3" || :
}

pauses_has_news() {
  ((PAUSES_TICKS++ % 4 == 0)) || return
  # A pause may last all night, and open submissions need not.
  ((PAUSES_TICKS % 40 != 1)) || board_poll
  # This restarts a worker that has died.
  clerk_require pending
  [[ $STATE_PHASE != development || -n ${CLERK[running]} ]] || return 0
  clerk_require round.news "round=$1" "known_comments=$PAUSES_COMMENTS"
  [[ -n ${CLERK[has_results]}${CLERK[has_comments]} ]]
}
