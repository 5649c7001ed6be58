# shellcheck shell=bash
# Starts a run in the background, where it outlives the terminal. It is a child of the caller, with the caller's
# environment. Only this file writes .autokg/detached.json, which says whose output .autokg/run.log holds.

DETACH_PROCESS='' DETACH_IS_THIS_RUN=''
# How long --detach stays to see a run through its set-up, in milliseconds.
DETACH_PATIENCE=5000

# A session of its own is what a closed terminal cannot reach. The signals are set back because Bash ignores some in
# a background job, as Python does others, and a signal that is ignored at the start cannot be trapped.
DETACH_LAUNCHER='
import os, signal, sys
os.setsid()
for name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGPIPE", "SIGXFSZ"):
    signal.signal(getattr(signal, name), signal.SIG_DFL)
os.closerange(3, 256)
os.execv(sys.argv[1], sys.argv[1:])'

detach_main() {
  local give_up status
  detach_start false
  clock_read
  give_up=$((CLOCK + DETACH_PATIENCE))
  while detach_is_alive && ! detach_state_has '"(agent|waiting)": *["{]' && ! clock_is_past "$give_up"; do sleep 0.1; done
  if ! detach_is_alive; then
    wait "$DETACH_PROCESS"
    status=$?
    cat "$WORKSPACE/.autokg/run.log" >&$((status == 1 ? 2 : 1))
    exit "$status"
  fi
  printf 'The run is going in the background, as process %d.\n' "$DETACH_PROCESS"
  printf '  Its log   %s\n' "${WORKSPACE//[$'\001'-$'\037']/?}/.autokg/run.log"
  printf '  Watch it  autokg --monitor, or autokg status\n  Stop it   autokg --kill\n'
}

# Usage: detach_start IN_DASHBOARD. Returns once the run holds the workspace. If it cannot start,
# this shows why and exits as it did, and the log of the run before it, which may still be going, is untouched.
detach_start() {
  local state=$WORKSPACE/.autokg draft=$WORKSPACE/.autokg/run.log.$$.new status
  { mkdir -p "$state" && : >"$draft"; } 2>/dev/null ||
    say_fatal "the run's log cannot be written in $state." "Check the folder's permissions, and the free space."
  trap '' HUP
  AUTOKG_DETACHED=1 "$AUTOKG_PYTHON" -I -S -c "$DETACH_LAUNCHER" \
    "$BASH" "$AUTOKG_ROOT/autokg.sh" run ${RUN_OPTIONS[@]+"${RUN_OPTIONS[@]}"} </dev/null >>"$draft" 2>&1 &
  DETACH_PROCESS=$!
  trap 'kill -TERM "$DETACH_PROCESS" 2>/dev/null; wait "$DETACH_PROCESS"; rm -f "$draft"; exit 130' INT TERM
  while detach_is_alive && ! detach_has_begun; do sleep 0.05; done
  if ! detach_has_begun; then
    wait "$DETACH_PROCESS"
    status=$?
    cat "$draft" >&2
    ! detach_is_running || echo 'To see that run in the dashboard: autokg --monitor' >&2
    rm -f "$draft"
    exit "$status"
  fi
  [[ ! -f $state/run.log ]] || mv -f "$state/run.log" "$state/run.previous.log"
  mv -f "$draft" "$state/run.log"
  # Through Python, so that the backup gets it too. Recovery would otherwise take it for an agent's damage.
  "$AUTOKG_PYTHON" -P -c 'import pathlib, sys, autokg.base.statefile as statefile
statefile.write(pathlib.Path(sys.argv[1]), {"pid": int(sys.argv[2]), "monitor": sys.argv[3] == "true"})' \
    "$state/detached.json" "$DETACH_PROCESS" "$1" 2>/dev/null
  trap - HUP INT TERM
}

# For the run itself, whose children are not the one that was detached.
detach_note() {
  DETACH_IS_THIS_RUN=${AUTOKG_DETACHED:-}
  unset AUTOKG_DETACHED
}

# The run would write on into a log that an agent has deleted, where nobody can read it. So would its clerk.
detach_reopen_log() {
  [[ -n $DETACH_IS_THIS_RUN && -d .autokg && ! -e .autokg/run.log ]] || return 0
  exec >>.autokg/run.log 2>&1
  say 'An agent has deleted this log, which starts again here. See autokg status.'
  clerk_stop
  mending_recover
}

# Whether any run holds the lock on the workspace's folder.
detach_is_running() {
  ! "$AUTOKG_PYTHON" -I -S -c 'import fcntl; fcntl.flock(7, fcntl.LOCK_SH | fcntl.LOCK_NB)' 7<"$WORKSPACE" 2>/dev/null
}

detach_is_alive() { kill -0 "$DETACH_PROCESS" 2>/dev/null; }

# An earlier run may have had the same process id, as is common in containers, so the state must also be fresh.
detach_has_begun() {
  detach_state_has "\"pid\": *${DETACH_PROCESS}[^0-9]" && detach_state_has '"started": *([0-9]+)' &&
    clock_read && ((BASH_REMATCH[1] >= CLOCK / 1000 - SECONDS - 1))
}

# Usage: detach_state_has PATTERN. It is asked too often to be worth starting jq.
detach_state_has() {
  local text='' file=$WORKSPACE/.autokg/round_state.json
  [[ ! -f $file ]] || IFS= read -r -d '' -n 4000 text <"$file"
  [[ $text =~ $1 ]]
}
