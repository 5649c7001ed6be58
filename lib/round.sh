# shellcheck shell=bash
# The state machine: what each phase of a round does, and which comes next.

round_step() {
  waits_for_disk
  waits_for_data
  settings_load
  ROUND_FOLDER=${SETTINGS[rounds_folder]}/round_$STATE_ROUND
  [[ -d $ROUND_FOLDER ]] || mkdir -p "$ROUND_FOLDER"
  [[ $STATE_PHASE != planning ]] || board_research
  board_poll
  changes_apply
  clerk_require data
  if ((STATE_ROUND == 0)); then round_step_of_set_up; return; fi
  case $STATE_PHASE in
    planning)    approvals_has_plan || phase_run planner checks_plan; approvals_plan; state_enter development ;;
    development) pauses_skip_development || phase_run developer checks_development; state_enter settle ;;
    settle)      round_settle; state_enter review ;;
    review)      pauses_skip_review || phase_run reviewer checks_review; state_enter retain ;;
    retain)      round_retain; state_enter 'done' ;;
    *) round_unknown_phase ;;
  esac
}

# Round 0. Autopilot builds the baseline whoever the agent is, so that tokens go to ideas.
round_step_of_set_up() {
  case $STATE_PHASE in
    setup)
      say 'Round 0: checking the set-up, and exploring the data'
      clerk_require explore
      state_enter baseline ;;
    baseline)
      round_baseline
      if [[ -n ${SETTINGS[planner_reads_prompt]} ]]; then state_enter planning; else state_enter retain; fi ;;
    planning) [[ -z ${SETTINGS[planner_reads_prompt]} ]] || phase_run planner checks_study; state_enter retain ;;
    retain) round_require_task; round_baseline; round_retain; state_enter 'done' ;;
    *) round_unknown_phase ;;
  esac
}

# No round can do anything without a task. The next run begins round 0 again.
round_require_task() {
  clerk_require experiments "round=$STATE_ROUND"
  [[ -z ${CLERK[is_known]} ]] || return 0
  state_enter setup
  [[ -z ${SETTINGS[planner_reads_prompt]} ]] || run_end 1 'the planner wrote no task file that passes its trials'
  run_end 0 'the task is not known, and needs a model or a task file'
}

round_start() {
  STATE_ROUND=$((STATE_ROUND + 1))
  state_enter planning
}

# Does nothing where there is a score. A planner that corrects the task voids them all, and so gets a new baseline.
round_baseline() {
  clerk_require experiments "round=$STATE_ROUND"
  if [[ ${CLERK[ranked]} == 0 && -n ${CLERK[is_known]} ]]; then
    run_end_if_due "$RUN_WORK_ENDS"
    say 'Round 0: building the baseline (autopilot)'
    agent_call_once developer baseline autopilot '' ''
    run_end_if_due "$RUN_WORK_ENDS"
  fi
  round_settle
}

round_settle() {
  local began
  clock_read
  began=$((CLOCK - RUN_BEGAN))
  clerk_require settle "deadline=$RUN_ENDS"
  clock_read
  [[ -z ${CLERK[news]} ]] || { say "${CLERK[news]}"; run_reserve $((CLOCK - RUN_BEGAN - began)); }
}

round_retain() {
  clerk_require retain "round=$STATE_ROUND"
  STATE_HISTORY=${CLERK[history]:-$STATE_HISTORY, ${CLERK[added]}}
  agent_end_round
}

round_unknown_phase() {
  run_fail "round_state.json names the phase '$STATE_PHASE', which round $STATE_ROUND does not have. Set it to planning."
}
