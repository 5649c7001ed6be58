# shellcheck shell=bash
# Usage: autokg --kill [--now]
#
# Stops this workspace's run once the current agent call has ended or, with --now, at once.
# Finished experiments are kept and blended either way, and `autokg run` goes on from there.
#
# Examples:
#   autokg --kill
#   autokg --kill --now && autokg run --agent codex      --now returns once the run has ended

STOP_PATIENCE_SECONDS=60

stop_main() {
  local word
  help_if_asked stop "$@"
  for word; do [[ $word == --now ]] || help_unknown_argument --kill "$word"; done
  workspace_find
  python_find
  # A later, gentler request must not take back one to stop at once.
  [[ -z ${1:-} ]] && stop_is_asked || json_replace "$WORKSPACE/.autokg/.kill" "${1:-}" || exit 1
  if ! workspace_is_running; then
    echo 'No run is going in this workspace.'
  elif [[ -z ${1:-} ]]; then
    echo 'The run will stop after the current agent call. To stop it at once: autokg --kill --now'
  elif workspace_await_end "$STOP_PATIENCE_SECONDS"; then
    echo 'The run has stopped. To go on: autokg run'
  else
    echo 'The run is stopping, and is still bringing submissions/best.csv up to date. See autokg status.'
  fi
}

stop_is_asked() { [[ -e $WORKSPACE/.autokg/.kill ]]; }

# A signal that an earlier run left behind must not end this one.
stop_clear() { rm -f "$WORKSPACE/.autokg/.kill" "$WORKSPACE/.autokg/.wake"; }
