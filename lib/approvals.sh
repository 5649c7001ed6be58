# shellcheck shell=bash
# Usage: autokg approve [settings]
#        autokg reject ["REASON" | settings]
#
# Answers a run that waits for you: after a plan (approval.plan), or before a submission (kaggle.submit: ask).
# Edit plan.md before you approve, and the developer gets your version. A rejected plan goes back to the planner
# with the reason, and a rejected submission is not sent. If the run has stopped meanwhile, the next one takes
# the answer.
#
# With `settings`, it answers for an edit of .autokg/config.json that was made during an agent's call, and is held.
#
# Examples:
#   autokg approve
#   autokg approve settings
#   autokg reject "No more tuning: work on features"

# .autokg/approval.json holds the one open question, and then its answer until the loop has acted on it. An answer
# counts only for the very question that it was given to.
APPROVALS_REASON=''

approvals_main() {
  local command=$1 verdict=approved reason answered
  shift
  help_if_asked approvals "$@"
  [[ -z ${AUTOKG_ROLE:-} ]] || say_fatal "only the user may $command." 'Go on with your task.'
  [[ $* != settings ]] || python_exec held_settings "$command"
  if [[ $command == approve ]]; then
    (($# == 0)) || help_unknown_argument approve "$1"
  else
    verdict=rejected
    if [[ ${1:-} == -- ]]; then shift; elif help_is_option "${1:-}"; then help_unknown_argument reject "$1"; fi
  fi
  reason=$*
  [[ $reason == *[^[:space:]]* ]] || reason=''
  comments_check_length "$reason"
  workspace_find
  json_require_jq
  python_find
  state_load
  answered=$(json_locked approval approvals_answer "$verdict" "$reason") || exit 1
  say_plain "${verdict^}: $answered"
  workspace_is_running || echo 'No run is going. The next one acts on this: autokg run'
}

# Usage: approvals_answer VERDICT REASON. Prints what was asked.
approvals_answer() {
  local file=$WORKSPACE/.autokg/approval.json text
  approvals_read
  [[ -n $APPROVALS_WHAT ]] ||
    say_fatal 'nothing waits for approval.' 'A run asks where approval.plan is true or kaggle.submit is "ask". See autokg status.'
  [[ -z $APPROVALS_VERDICT ]] ||
    say_fatal "this is $APPROVALS_VERDICT already: $APPROVALS_SUBJECT" 'The run has yet to act on it. See autokg status.'
  # shellcheck disable=SC2016
  text=$(jq --arg verdict "$1" --arg reason "+$2" '. + {verdict: $verdict, reason: $reason[1:]}' "$file") &&
    json_keep "$file" "$text" && printf '%s\n' "$APPROVALS_SUBJECT"
}

# Sets APPROVALS_WHAT, _SUBJECT, _VERDICT and _REASON. They are empty unless the loop stands where it asked.
approvals_read() {
  local fields=''
  # shellcheck disable=SC2016
  [[ ! -f $WORKSPACE/.autokg/approval.json ]] || fields=$(jq -r --arg place "$STATE_ROUND $STATE_PHASE" '
    select(.version == 1 and "\(.round) \(.phase)" == $place) | .what, .subject, .verdict // "", .reason // ""' \
    "$WORKSPACE/.autokg/approval.json" 2>/dev/null)
  { read -r APPROVALS_WHAT; IFS= read -r APPROVALS_SUBJECT; read -r APPROVALS_VERDICT; IFS= read -r -d '' APPROVALS_REASON; } <<<"$fields"
  APPROVALS_REASON=${APPROVALS_REASON%$'\n'}
}

# Usage: approvals_ask WHAT SUBJECT. The same question, left by an earlier run, stands with its answer.
approvals_ask() {
  local subject
  approvals_read
  [[ "$APPROVALS_WHAT $APPROVALS_SUBJECT" != "$1 $2" ]] || return 0
  APPROVALS_VERDICT='' APPROVALS_REASON=''
  json_quote subject "$2"
  json_keep "$WORKSPACE/.autokg/approval.json" \
    "{\"version\": 1, \"what\": \"$1\", \"round\": $STATE_ROUND, \"phase\": \"$STATE_PHASE\", \"subject\": $subject}"
}

approvals_close() { rm -f "$WORKSPACE/.autokg/approval.json"; }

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
  local what=$1 subject seen='' now question settings cause ticks=0
  local -A CLERK=()
  # The file must give the subject back exactly as it is, so it is one line of sound UTF-8.
  # shellcheck disable=SC2016
  subject=$(jq -rn --arg text "+$2" '$text[1:] | gsub("[[:cntrl:]]"; " ")')
  cause="approval of the $what: $subject. ${3:-}Type \`autokg approve\`, or \`autokg reject \"REASON\"\`"
  while :; do
    question='' settings=''
    [[ ! -f .autokg/approval.json ]] || IFS= read -r -d '' question <.autokg/approval.json
    [[ ! -f .autokg/config.json ]] || IFS= read -r -d '' settings <.autokg/config.json
    now=+$question$settings
    if [[ $now != "$seen" ]]; then
      json_locked approval approvals_ask "$what" "$subject" || {
        waits_disk_is_low || run_fail 'could not write .autokg/approval.json.'
        waits_for_disk
        continue
      }
      [[ -n $APPROVALS_VERDICT ]] || approvals_follow_settings "$what"
      [[ -z $APPROVALS_VERDICT ]] || break
      if [[ -z $seen ]]; then
        say "Waiting for $cause"
        state_wait "$cause"
        notify_send needs_you "Waiting for $cause"
      fi
      seen=$now
    fi
    # The wait may last all night, and earlier submissions need not.
    ((++ticks % 40)) || board_tend
    waits_tick
  done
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
  approvals_read
  [[ $APPROVALS_WHAT == plan ]]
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
    # As a comment, the reason outlasts a restart, must be answered, and is understood by autopilot too.
    comments_reopen "$STATE_ROUND"
    [[ -z $APPROVALS_REASON ]] || comments_add "$APPROVALS_REASON" "$kept" >/dev/null
    state_enter planning
    approvals_close
    settings_load
    phase_run planner checks_plan \
      "The user rejected your plan, which is now $kept.${APPROVALS_REASON:+ Their last comment says why.} Write a different one."
  done
  approvals_close
}
