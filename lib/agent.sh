# shellcheck shell=bash
# Makes one agent call: picks the role's agent or its fallback, and waits out rate limits and outages.

AGENT_OUTCOME='' AGENT_REASON='' AGENT_UNTIL=0
# The ids of the comments that the last prompt held.
AGENT_COMMENTS=''
# By "tool model": until when it is out of use, the outcome and the cause that blocked it, and how many calls in a
# row it has refused.
declare -A AGENT_BLOCKED_UNTIL=() AGENT_BLOCKED_AS=() AGENT_BLOCKED_BY=() AGENT_REFUSALS=()
# By "tool model", for this round: the last reason while all its calls have crashed at once, and else nothing.
declare -A AGENT_CRASHES=()
# A call that fails within this time has failed at once. The programs' own retries take half of it.
AGENT_AT_ONCE=60000

AGENT_FIRST_BACK_OFF=${AUTOKG_BACK_OFF_MS:-30000}
AGENT_LONGEST_BACK_OFF=1800000
# A limit that names its end is tried again sooner than this all the same, in case its date was misread.
AGENT_LONGEST_BLOCK=21600000

# Usage: agent_call ROLE FEEDBACK. Sets AGENT_OUTCOME, and fails if the call was refused or stopped, which is no
# fault of the agent's.
agent_call() {
  local role=$1 tool began attempt=''
  ((STATE_LOOP < 2)) || attempt=", attempt $STATE_LOOP"
  until agent_end_run_if_due "$role" && agent_choose "$role"; do settings_load; board_poll; done
  tool=${AGENT_CHOSEN%% *}
  say "Round $STATE_ROUND: $STATE_PHASE ($tool$attempt)"
  clock_read
  began=$CLOCK
  agent_call_once "$role" "$STATE_PHASE" "$tool" "${AGENT_CHOSEN#* }" "$2"
  # A call that met a full disk does not count as an attempt.
  if waits_disk_is_low; then waits_for_disk; return 1; fi
  # The check that follows may submit, and the user may have forbidden that during the call.
  settings_load
  case $AGENT_OUTCOME in
    rate_limited | logged_out | out_of_credit | outage | misconfigured)
      agent_block "$AGENT_CHOSEN" "$AGENT_UNTIL"
      return 1 ;;
    stopped) return 1 ;;
  esac
  clock_read
  if [[ $AGENT_OUTCOME != crashed ]] || ((CLOCK - began > AGENT_AT_ONCE)); then
    agent_has_worked
  elif [[ -n ${AGENT_CRASHES[$AGENT_CHOSEN]-first} ]]; then
    AGENT_CRASHES[$AGENT_CHOSEN]=${AGENT_REASON:-it gave no reason}
  fi
}

agent_has_worked() {
  AGENT_REFUSALS[$AGENT_CHOSEN]=0 AGENT_CRASHES[$AGENT_CHOSEN]=''
}

# Rests each agent whose every call of the round crashed at once: no list of error messages is ever complete.
agent_end_round() {
  local who is_known AGENT_OUTCOME=crashed AGENT_REASON
  for who in "${!AGENT_CRASHES[@]}"; do
    [[ -n ${AGENT_CRASHES[$who]} ]] || continue
    AGENT_REASON="Every call of round $STATE_ROUND failed at once: ${AGENT_CRASHES[$who]}" is_known=''
    [[ ${AGENT_REFUSALS[$who]:-0} == 0 || ${AGENT_BLOCKED_AS[$who]} != crashed ]] || is_known=yes
    agent_block "$who" 0
    [[ -n $is_known ]] || notify_send needs_you "${AGENT_BLOCKED_BY[$who]}"
  done
  AGENT_CRASHES=()
}

# Usage: agent_call_once ROLE PHASE TOOL MODEL FEEDBACK
agent_call_once() {
  agent_deadline "$1"
  STATE_AGENT=$3
  state_save
  rm -rf .autokg/status.json
  [[ $3 == autopilot ]] || filler_start
  clerk_ask agent.call "role=$1" "phase=$2" "tool=$3" "model=$4" "feedback=$5" "round=$STATE_ROUND" \
    "deadline=$AGENT_DEADLINE" "closes=$BOARD_WORK_ENDS" "max_cost=$STATE_MAX_COST" || {
    ! waits_disk_is_low || CLERK['outcome']=stopped
    recovery_restore
  }
  filler_stop
  # Bash can miss a Ctrl-C that comes while it reads the clerk's reply.
  [[ -z ${CLERK[is_interrupted]:-} ]] || run_interrupt
  # Where no call could be made, trying again at once would only use up loops and rounds.
  AGENT_OUTCOME=${CLERK[outcome]:-misconfigured} AGENT_REASON=${CLERK[reason]:-${CLERK[error]:-}}
  [[ -z ${CLERK[has_died]:-} ]] || AGENT_OUTCOME=crashed
  AGENT_UNTIL=${CLERK[until]:-0} AGENT_COMMENTS=${CLERK[comments]:-}
  [[ -z ${CLERK[was_careless]:-}${CLERK[error]:-} ]] || recovery_after_call "${CLERK[entry_is_damaged]:-}"
}

# Sets AGENT_DEADLINE. A review comes after the blend, and may use the time that was kept back for it.
agent_deadline() {
  AGENT_DEADLINE=$RUN_WORK_ENDS
  [[ $1 != reviewer ]] || ((RUN_ENDS == 0)) || AGENT_DEADLINE=$((RUN_ENDS - 300))
  ((BOARD_WORK_ENDS == 0 || AGENT_DEADLINE < BOARD_WORK_ENDS)) || AGENT_DEADLINE=$BOARD_WORK_ENDS
}

agent_end_run_if_due() {
  agent_deadline "$1"
  run_end_if_due "$AGENT_DEADLINE"
}

# Sets AGENT_CHOSEN to "tool model". If neither of the role's agents is free, it waits for the first and fails.
agent_choose() {
  local slot who outcome free_at reason soonest=0 cause='' topic=''
  for slot in "$1" "$1_fallback"; do
    [[ -n ${SETTINGS[$slot]} ]] || continue
    who="${SETTINGS[$slot]} ${SETTINGS[${slot}_model]}" free_at=0 outcome=''
    if [[ -n ${SETTINGS[${slot}_is_metered]} ]]; then
      clerk_require limits.usage "max_cost=$STATE_MAX_COST"
      [[ -z ${CLERK[is_over_cost]} ]] || run_end 22 "the cost limit of \$$STATE_MAX_COST is reached"
      free_at=${CLERK[until]} reason=${CLERK[cause]}
    fi
    if ((${AGENT_BLOCKED_UNTIL[$who]:-0} > free_at)); then
      free_at=${AGENT_BLOCKED_UNTIL[$who]} reason=${AGENT_BLOCKED_BY[$who]} outcome=${AGENT_BLOCKED_AS[$who]}
    fi
    clock_read
    if ((free_at <= CLOCK)); then
      AGENT_CHOSEN=$who
      [[ -z $cause ]] || say "Falling back on ${who%% *}: $cause"
      return
    fi
    ((soonest > 0 && soonest <= free_at)) || {
      soonest=$free_at cause=$reason topic=''
      case $outcome in logged_out | out_of_credit | misconfigured) topic="${who%% *} $outcome" ;; esac
    }
  done
  waits_until "$soonest" "$cause" "$topic" || AGENT_BLOCKED_UNTIL=()
  return 1
}

# Usage: agent_shift MILLISECONDS. For a clock that has been set.
agent_shift() {
  local who
  for who in "${!AGENT_BLOCKED_UNTIL[@]}"; do AGENT_BLOCKED_UNTIL[$who]=$((${AGENT_BLOCKED_UNTIL[$who]} + $1)); done
}

# Usage: agent_block WHO UNTIL. Where the tool names no time, or one that has passed, the pause doubles each time.
agent_block() {
  local refusals=${AGENT_REFUSALS[$1]:-0} pause
  clock_read
  pause=$((AGENT_FIRST_BACK_OFF << (refusals < 16 ? refusals : 16)))
  ((pause < AGENT_LONGEST_BACK_OFF)) || pause=$AGENT_LONGEST_BACK_OFF
  (($2 <= CLOCK)) || pause=$(($2 - CLOCK + 1000 < AGENT_LONGEST_BLOCK ? $2 - CLOCK + 1000 : AGENT_LONGEST_BLOCK))
  AGENT_REFUSALS[$1]=$((refusals + 1))
  AGENT_BLOCKED_UNTIL[$1]=$((CLOCK + pause))
  AGENT_BLOCKED_AS[$1]=$AGENT_OUTCOME
  AGENT_BLOCKED_BY[$1]="${1%% *}: ${AGENT_OUTCOME//_/ }. $AGENT_REASON"
}
