# shellcheck shell=bash
# Waits for the user to approve a plan or a submission. base/approvals.py keeps the question and its answer.

APPROVALS_VERDICT='' APPROVALS_REASON=''

approvals_close() { rm -f .autokg/approval.json; }

# Usage: approvals_wait WHAT SUBJECT. Succeeds once approved, and fails once rejected, with APPROVALS_REASON.
# The subject must tell this thing from any other, as an entry's id and score do. Each answer is used once.
approvals_wait() {
  approvals_await "$@"
  approvals_close
  [[ $APPROVALS_VERDICT == approved ]]
}

# Usage: approvals_await WHAT SUBJECT [HINT]
# Waits until APPROVALS_VERDICT is set: by the user's command, or by a change of the setting that made it ask.
approvals_await() {
  local what=$1 seen='' settings cause ticks=0
  local -A CLERK=()
  cause="approval of the $what: $2. ${3:-}Type \`autokg approve\`, or \`autokg reject \"REASON\"\`"
  while :; do
    clerk_require approval.ask "round=$STATE_ROUND" "phase=$STATE_PHASE" "what=$what" "subject=$2"
    APPROVALS_VERDICT=${CLERK[verdict]:-} APPROVALS_REASON=${CLERK[reason]:-} settings=''
    [[ ! -f .autokg/config.json ]] || IFS= read -r -d '' settings <.autokg/config.json
    [[ -n $APPROVALS_VERDICT || +$settings == "$seen" ]] || approvals_follow_settings "$what"
    [[ -z $APPROVALS_VERDICT ]] || break
    if [[ -z $seen ]]; then
      say "Waiting for $cause"
      state_wait "$cause"
      notify_send needs_you "Waiting for $cause"
      # A submission that awaits approval must stay the entry.
      [[ $what != plan ]] || filler_start
    fi
    seen=+$settings
    # The wait may last all night, and earlier submissions need not.
    ((++ticks % 40)) || board_poll
    waits_tick
  done
  filler_stop
  state_wait
  say "The $what is $APPROVALS_VERDICT${APPROVALS_REASON:+: ${APPROVALS_REASON%%$'\n'*}}"
}

approvals_follow_settings() {
  settings_load
  case $1/${SETTINGS[approve_plan]}/${SETTINGS[submit]} in
    plan//*) APPROVALS_VERDICT=approved APPROVALS_REASON='approval.plan is now false' ;;
    submission/*/auto) APPROVALS_VERDICT=approved APPROVALS_REASON='kaggle.submit is now auto' ;;
    submission/*/never) APPROVALS_VERDICT=rejected APPROVALS_REASON='kaggle.submit is now never' ;;
  esac
}

# Whether an earlier run stopped while the plan was with the user, whose edits the planner must then leave alone.
approvals_has_plan() {
  clerk_require approval.pending "round=$STATE_ROUND" "phase=$STATE_PHASE"
  [[ ${CLERK[what]:-} == plan ]]
}

# Returns once the user has approved a plan. Each rejection gives the planner a fresh set of attempts.
approvals_plan() {
  local plan=$ROUND_FOLDER/plan.md kept number
  while [[ -n ${SETTINGS[approve_plan]} ]] || approvals_has_plan; do
    approvals_await plan "$plan" 'Edit it if you like. '
    [[ $APPROVALS_VERDICT == rejected ]] || break
    for ((number = 1; ; number++)); do
      kept=$ROUND_FOLDER/rejected_plan_$number.md
      [[ -e $kept ]] || break
    done
    [[ ! -f $plan ]] || mv "$plan" "$kept"
    clerk_ask approval.reject_plan "round=$STATE_ROUND" "plan=$kept" || say "${CLERK[error]}"
    state_enter planning
    approvals_close
    settings_load
    phase_run planner checks_plan \
      "The user rejected your plan, which is now $kept.${APPROVALS_REASON:+ Their last comment says why.} Write a different one."
  done
  approvals_close
}
