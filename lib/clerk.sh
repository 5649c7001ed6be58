# shellcheck shell=bash
# The loop's connection to Python. The clerk is one process that does a step when asked and reports facts; what happens
# next is always decided here. Starting Python for each step would cost more than most steps do.

declare -A CLERK=()
CLERK_PROCESS=''

clerk_start() {
  # It prints to the run's own stdout, which descriptor 3 keeps within reach.
  { coproc CLERK_PIPES { exec "$AUTOKG_PYTHON" -P -m autokg.loop.clerk "$RUN_AGENT" "$RUN_MODEL" $$ 2>&4; }; } 3>&1 4>&2 2>/dev/null
  CLERK_PROCESS=$!
  # Bash closes a coprocess's own descriptors as soon as it ends, even with a reply still unread.
  exec 5<&"${CLERK_PIPES[0]}" 6>&"${CLERK_PIPES[1]}"
}

clerk_stop() {
  [[ -n $CLERK_PROCESS ]] || return 0
  local pipe=${CLERK_PIPES[1]:-}
  exec 6>&-
  [[ -z $pipe ]] || eval "exec $pipe>&-"
  kill -TERM "$CLERK_PROCESS" 2>/dev/null
  wait "$CLERK_PROCESS" 2>/dev/null
  exec 5<&-
  CLERK_PROCESS=''
}

# Usage: clerk_ask STEP [NAME=VALUE]... Fills CLERK with the reply. On failure, CLERK[error] says why.
clerk_ask() {
  local field
  [[ . -ef $WORKSPACE ]] || run_abandon
  kill -0 "$CLERK_PROCESS" 2>/dev/null || { clerk_stop; clerk_start; }
  CLERK=()
  printf '%s\0' "$@" '' >&6 2>/dev/null
  while IFS= read -r -d '' field <&5; do
    [[ $field != is_lost=yes ]] || run_abandon
    [[ -n $field ]] || { clock_follow "${CLERK[clock]}"; [[ -z ${CLERK[error]:-} ]]; return; }
    CLERK[${field%%=*}]=${field#*=}
  done
  clerk_stop
  CLERK[error]="the Python process that runs the step '$1' died." CLERK[has_died]=yes
  return 1
}

# For a step without which the run cannot go on.
clerk_require() {
  recovery_retry "$@" || run_fail "${CLERK[error]}"
}
