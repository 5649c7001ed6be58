# shellcheck shell=bash
# A phase: call the agent until the phase's check passes, or its loops are used up.

# Why the last attempt did not pass. The check sets it, and the next call is told.
PHASE_FEEDBACK=''

# Usage: phase_run ROLE CHECK [WHAT THE FIRST CALL IS TOLD]
phase_run() {
  local role=$1 check=$2
  PHASE_FEEDBACK=${3:-}
  checks_reset
  # The attempt that an earlier run was making may have finished its work.
  ((STATE_LOOP > 0)) && "$check" && return
  ((STATE_LOOP > 0)) || STATE_LOOP=1
  while :; do
    # Whatever became of the call, the work is judged by its files.
    if ! agent_call "$role" "$PHASE_FEEDBACK"; then
      "$check" && return
      continue
    fi
    "$check" && { agent_has_worked; return; }
    [[ $AGENT_OUTCOME == ok ]] || PHASE_FEEDBACK="Your last call was cut short: $AGENT_REASON. $PHASE_FEEDBACK"
    agent_end_run_if_due "$role"
    if ((STATE_LOOP >= SETTINGS[${STATE_PHASE}_max_loops])); then
      say "Moving on: $STATE_PHASE did not pass in $STATE_LOOP attempts. ${PHASE_FEEDBACK%%$'\n'*}"
      return
    fi
    say "Not done yet. ${PHASE_FEEDBACK%%$'\n'*}"
    STATE_LOOP=$((STATE_LOOP + 1))
  done
}
