# shellcheck shell=bash
# Finds the workspace, as Python's Workspace.find does.

workspace_find() {
  local inherited=${AUTOKG_WORKSPACE:-}
  WORKSPACE=$(pwd -P)
  # The task's copy tells a workspace whose competition.json an agent has deleted.
  until [[ -z $WORKSPACE || -f $WORKSPACE/competition.json || -f $WORKSPACE/.autokg/tasks/current.json ]]; do
    WORKSPACE=${WORKSPACE%/*}
  done
  [[ -z $WORKSPACE && -f $inherited/competition.json ]] && WORKSPACE=$inherited
  # shellcheck disable=SC2016
  [[ -n $WORKSPACE ]] ||
    say_fatal "$PWD is not in a workspace." 'Make one with `autokg init <name> --data DIR`, or try `autokg demo`.'
}

# A run holds a lock on the workspace's folder.
workspace_is_running() {
  ! "$AUTOKG_PYTHON" -I -S -c 'import fcntl; fcntl.flock(7, fcntl.LOCK_SH | fcntl.LOCK_NB)' 7<"$WORKSPACE" 2>/dev/null
}

# Usage: workspace_await_end SECONDS. Fails if the run outlasts them.
workspace_await_end() {
  "$AUTOKG_PYTHON" -I -S -c 'import fcntl, signal, sys
signal.signal(signal.SIGALRM, lambda *_: sys.exit(1))
signal.alarm(int(sys.argv[1]))
fcntl.flock(7, fcntl.LOCK_SH)' "$1" 7<"$WORKSPACE" 2>/dev/null
}
