#!/usr/bin/env bash
# The image's command.
# Usage: start [NAME [OPTIONS OF init]] [-- OPTIONS OF run]   init if need be, and run: in the dashboard, given a terminal
#        shell                                                Bash, as for logging an agent program in
#        ANYTHING ELSE                                        a command of autokg
set -u

is_running() { [[ $(autokg status --json | jq .running) == true ]]; }

# The run ends with this process, so it stays for as long as the run does.
watch_run() {
  trap 'autokg --kill --now; exit' INT TERM HUP
  autokg --monitor run "$@" || exit
  while is_running; do
    echo 'Enter shows the dashboard. Ctrl-P Ctrl-Q leaves the container running, and Ctrl-C stops the run.'
    until read -r -t 30; do
      (($? > 128)) || sleep 30
      is_running || exec autokg status
    done
    autokg --monitor
  done
}

start() {
  local init=()
  while (($#)) && [[ $1 != -- ]]; do init+=("$1"); shift; done
  (($# == 0)) || shift
  if [[ ! -w . ]]; then
    echo "autokg: the container's user ($EUID) cannot write to $PWD." >&2
    echo "Build the image for the folder's owner: docker build --build-arg UID=\$(id -u) -t autokg ." >&2
    exit 1
  elif [[ ! -e competition.json && ! -e .autokg/round_state.json ]]; then
    ((${#init[@]})) || { echo "autokg: $PWD is no workspace yet. Name a competition: start NAME" >&2; exit 1; }
    autokg init "${init[@]}" || exit
  elif ((${#init[@]})); then
    echo "$PWD is a workspace already, so its run goes on."
  fi
  [[ -t 0 && -t 1 ]] || exec autokg run "$@"
  watch_run "$@"
}

case ${1:-} in
  start) start "${@:2}" ;;
  shell) exec bash "${@:2}" ;;
  *) exec autokg "$@" ;;
esac
