# shellcheck shell=bash
# Usage: autokg --kill [--now]
#
# Stops this workspace's run once the current agent call has ended or, with --now, at once.
# Finished experiments are kept and blended either way, and `autokg run` goes on from there.

stop_main() {
  case ${1:-} in
    '' | --now) ;;
    -h | --help) help_of stop; return ;;
    *) say_fatal "unknown option $1" 'See autokg --kill --help.' ;;
  esac
  workspace_find
  python_find
  json_replace "$WORKSPACE/.autokg/.kill" "${1:-}" || exit 1
  if ! workspace_is_running; then
    echo 'No run is going in this workspace.'
  elif [[ -z ${1:-} ]]; then
    echo 'The run will stop after the current agent call. To stop it at once: autokg --kill --now'
  else
    echo 'The run is stopping.'
  fi
}

stop_is_asked() { [[ -e $WORKSPACE/.autokg/.kill ]]; }

# A signal that an earlier run left behind must not end this one.
stop_clear() { rm -f "$WORKSPACE/.autokg/.kill" "$WORKSPACE/.autokg/.wake"; }
