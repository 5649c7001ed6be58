# shellcheck shell=bash
# Carries out, between phases, the changes of the task that agents have asked for.

# What became of the last request.
CHANGES_OUTCOME=''

# It also finishes a change that a crash cut short, and queues the stacks that waited for their members' reruns.
changes_apply() {
  CHANGES_OUTCOME=''
  [[ -e .autokg/changes/requested.json || -e .autokg/changes/unfinished.json ]] || return 0
  clerk_ask task.apply || { say "${CHANGES_OUTCOME:=A change of the task was not made: ${CLERK[error]}}"; return 0; }
  local headline=${CLERK[headline]} news=${CLERK[news]}
  CHANGES_OUTCOME=$headline
  [[ -z $headline ]] || say "$headline"
  [[ -z $news ]] || say_plain "    ${news//$'\n'/$'\n'    }"
  [[ -z $headline ]] || notify_send task "$headline"
}
