# shellcheck shell=bash
# When a phase is done. Each check looks at files, never at what the agent says, and on failure sets PHASE_FEEDBACK.

CHECKS_SUBMISSION_IS_SETTLED=''
# The user's rejection of the submission, until it is added to the review.
CHECKS_REJECTION=''

checks_reset() {
  CHECKS_SUBMISSION_IS_SETTLED='' CHECKS_REJECTION=''
  AGENT_COMMENTS=${SETTINGS[unread_comments]}
}

checks_fail() {
  PHASE_FEEDBACK=$1
  return 1
}

checks_file() {
  [[ -f $ROUND_FOLDER/$1 && -s $ROUND_FOLDER/$1 ]] || checks_fail "$ROUND_FOLDER/$1 is missing or empty."
}

# Prints one field of the agent's answer, or nothing.
checks_answer() {
  [[ -s .autokg/status.json ]] || return 0
  # shellcheck disable=SC2016
  jq -r --arg key "$1" '.[$key] | values | tostring | .[:500]' .autokg/status.json 2>/dev/null
}

# Round 0 has no developer to act on comments, so they are left for the plan of round 1.
checks_study() { checks_task && checks_file plan.md; }

# A task that is not known needs a task file, which the referee tries now, so that the planner hears the outcome.
checks_task() {
  clerk_require experiments "round=$STATE_ROUND"
  [[ -z ${CLERK[is_known]} ]] || return 0
  clerk_ask task.propose
  changes_apply
  clerk_require experiments "round=$STATE_ROUND"
  [[ -n ${CLERK[is_known]} ]] ||
    checks_fail "The task is still not known."$'\n'"${CHANGES_OUTCOME:-src/task.py is missing.}"
}

checks_plan() {
  local unanswered=''
  if checks_file plan.md && [[ -n $AGENT_COMMENTS ]]; then
    recovery_retry comments.mark_answered "round=$STATE_ROUND" "ids=$AGENT_COMMENTS" || say "${CLERK[error]}"
    unanswered=${CLERK[unanswered]:-}
  fi
  # Only trusted agents may end a run: a model that gives up early would waste the user's night.
  if [[ -n ${SETTINGS[planner_is_trusted]} && -n ${SETTINGS[developer_is_trusted]} &&
    $(checks_answer exhausted) == true ]]; then
    waits_for_experiments
    state_enter planning
    board_finish
    run_end 0 'autopilot has nothing left to try'
  fi
  checks_file plan.md || return
  [[ -z $unanswered ]] ||
    checks_fail "The plan does not answer $unanswered. Give each comment a line that starts with its id."
}

checks_development() {
  clerk_require experiments "round=$STATE_ROUND"
  [[ ${CLERK[this_round]} != 0 ]] || checks_fail 'No new experiment has been scored or queued in this round.' || return
  checks_file dev_log.md
}

checks_review() {
  if [[ ${SETTINGS[submit]} != never && -z $CHECKS_SUBMISSION_IS_SETTLED ]]; then
    checks_submission || return
  fi
  checks_file review.md || return
  # As one of the review's insights, it reaches the next planner and reviewer.
  [[ -z $CHECKS_REJECTION ]] || printf '\n## Insights\n- %s\n' "${CHECKS_REJECTION//$'\n'/ }" >>"$ROUND_FOLDER/review.md"
  return 0
}

# The reviewer asks and the loop acts. Later briefs show the outcome.
checks_submission() {
  local wanted description
  wanted=$(checks_answer submit)
  case $wanted in
    '') checks_fail '.autokg/status.json holds no decision. Write {"submit": "best"} or {"submit": false} there.'; return ;;
    false) CHECKS_SUBMISSION_IS_SETTLED=1; return ;;
    true) wanted=best ;;
  esac
  if [[ ${SETTINGS[submit]} == ask ]]; then
    clerk_ask board.preview "what=$wanted" || checks_fail "The submission was not sent: ${CLERK[error]}" || return
    # What is sent is what was approved, even if the entry changes meanwhile.
    wanted=${CLERK[id]} description=${CLERK[description]}
    if [[ -z ${CLERK[is_known]} ]] && ! approvals_wait submission "$description"; then
      CHECKS_SUBMISSION_IS_SETTLED=1
      CHECKS_REJECTION="The user rejected the submission of $wanted${APPROVALS_REASON:+, saying: $APPROVALS_REASON}"
      return 0
    fi
  fi
  board_submit "$wanted" "$(checks_answer reason)" || checks_fail "The submission was not sent: ${CLERK[error]}" || return
  CHECKS_SUBMISSION_IS_SETTLED=1
}
