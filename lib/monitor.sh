# shellcheck shell=bash
# Opens the dashboard, in three tmux panes or in one terminal, and starts a run behind it.

# The dashboard's tmux window, and the mark by which it is found again.
MONITOR_WINDOW='' MONITOR_MARK=''

monitor_run() {
  state_require_jq
  # With nothing to show a dashboard on, and no tmux to keep one for later, the run prints its plain lines.
  monitor_has_terminal || monitor_has_tmux || RUN_MONITOR=''
  if [[ -z $RUN_MONITOR$RUN_DETACH ]]; then
    run_main
  elif [[ -n $RUN_DETACH ]] || ! monitor_has_terminal; then
    detach_main
    [[ -z $RUN_MONITOR ]] || ! monitor_has_tmux || monitor_find_window || monitor_make_window || return 0
  else
    detach_start true
    monitor_open
  fi
}

monitor_main() {
  [[ ${2:--h} =~ ^(-h|--help)$ ]] ||
    say_fatal "--monitor does not take $2 without a command." 'To start a run in the dashboard: autokg --monitor run'
  python_parse autokg.cli "$@"
  if monitor_has_terminal; then monitor_open; else monitor_show; fi
}

monitor_has_terminal() { [[ -t 0 && -t 1 && ${TERM:-} != dumb ]]; }

monitor_has_tmux() { [[ ${AUTOKG_TMUX:-} != 0 ]] && command -v tmux >/dev/null; }

monitor_show() { "$AUTOKG_PYTHON" -P -m autokg.cli.monitor all "$WORKSPACE"; }

monitor_open() {
  if ! monitor_has_tmux; then
    monitor_show || exit
  elif ! { monitor_find_window || monitor_make_window; } || ! monitor_enter_window; then
    echo 'autokg: tmux could not show the dashboard, so it opens in this terminal.' >&2
    monitor_show || exit
  elif [[ -n ${TMUX:-} ]]; then
    echo 'The dashboard is open in another window of this tmux session.'
    return
  fi
  (python_exec status)
  # shellcheck disable=SC2016
  ! detach_is_running || printf '\nThe run goes on. `autokg --monitor` shows it again, and `autokg --kill` stops it.\n'
}

# Sets MONITOR_WINDOW if this workspace has a dashboard. One that has lost a pane is closed, to be made anew.
monitor_find_window() {
  local window panes mark
  monitor_make_mark
  while read -r window panes mark; do
    [[ $mark == "$MONITOR_MARK" ]] || continue
    if ((panes >= 3)); then MONITOR_WINDOW=$window; return; fi
    tmux kill-window -t "$window"
  done < <(tmux list-windows -a -F '#{window_id} #{window_panes} #{@autokg_workspace}' 2>/dev/null)
  return 1
}

# A path may hold anything, and tmux gives meaning to . : # and ; so it knows a workspace only by a hash of its path.
monitor_make_mark() {
  local LC_ALL=C hash=2166136261 place byte
  for ((place = 0; place < ${#WORKSPACE}; place++)); do
    printf -v byte %d "'${WORKSPACE:place:1}"
    hash=$(((hash ^ (byte & 255)) * 16777619 & 0xffffffff))
  done
  printf -v MONITOR_MARK %08x "$hash"
}

# Windows and panes are addressed by their ids, which no base-index changes.
monitor_make_window() {
  local name=${WORKSPACE##*/} made rows columns status
  name=autokg-${name//[^abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-]/_}
  local report=(-d -P -F '#{window_id} #{pane_id}' -n "${name:0:24}")
  monitor_pane_command status
  if [[ -n ${TMUX:-} ]]; then
    made=$(tmux new-window "${report[@]}" "${MONITOR_COMMAND[@]}") || return
  else
    read -r rows columns < <(stty size 2>/dev/null)
    name=${name:0:24}-$MONITOR_MARK
    # The name may still be taken by windows that the person opened beside an earlier dashboard.
    ! tmux has-session -t "=$name" 2>/dev/null || name+=-$$
    made=$(monitor_without_secrets tmux -u new-session "${report[@]}" -s "$name" \
      -x $((${columns:-0} > 0 ? columns : 80)) -y $((${rows:-0} > 1 ? rows - 1 : 23)) "${MONITOR_COMMAND[@]}" \; \
      set-option -t "=$name:" destroy-unattached off \; set-option -t "=$name:" detach-on-destroy on \; \
      set-option -t "=$name:" status-style 'default,dim' \; set-option -t "=$name:" status-left '' \; \
      set-option -t "=$name:" status-right '#{prefix} d detaches, and the run goes on ') || return
  fi
  read -r MONITOR_WINDOW status <<<"$made"
  monitor_split "$status" && return
  tmux kill-window -t "$MONITOR_WINDOW" 2>/dev/null
  return 1
}

# A tmux server that starts here may live for months, and would hand the caller's keys to every later window.
monitor_without_secrets() {
  "$AUTOKG_PYTHON" -P -c 'import os, sys
from autokg.base.secrets import environment_without_secrets
os.execvpe(sys.argv[1], sys.argv[1:], environment_without_secrets())' "$@"
}

# Usage: monitor_split STATUS_PANE. Scores go to its right, and the runner below both. The status pane sets the sizes.
monitor_split() {
  tmux set-option -w -t "$1" @autokg_workspace "$MONITOR_MARK" \; set-option -w -t "$1" remain-on-exit off \; \
    set-option -w -t "$1" synchronize-panes off \; set-option -w -t "$1" pane-border-status off || return
  monitor_pane_command runner
  tmux split-window -v -t "$1" "${MONITOR_COMMAND[@]}" || return
  monitor_pane_command scores
  tmux split-window -d -h -t "$1" "${MONITOR_COMMAND[@]}"
}

# Sets MONITOR_COMMAND, which tmux runs without a shell. A pane gets the environment of the tmux server, which may be
# old, so what the view needs is named here. The run is no child of tmux, and no key passes this way.
monitor_pane_command() {
  local name place absent=() present=()
  for name in PATH HOME LANG LC_ALL LC_CTYPE TZ NO_COLOR PYTHONPATH AUTOKG_BASH AUTOKG_HOME AUTOKG_ROLE AUTOKG_DEBUG; do
    if [[ -n ${!name:-} ]]; then present+=("$name=${!name}"); else absent+=(-u "$name"); fi
  done
  MONITOR_COMMAND=("$(type -P env)" ${absent[@]+"${absent[@]}"} "${present[@]}" "$(type -P "$AUTOKG_PYTHON")" -P -m
    autokg.cli.monitor "$1" "$WORKSPACE" "$(type -P tmux)")
  for place in "${!MONITOR_COMMAND[@]}"; do
    [[ ${MONITOR_COMMAND[place]} != *\; ]] || MONITOR_COMMAND[place]=${MONITOR_COMMAND[place]%;}'\;'
  done
}

# Inside tmux the window is brought into the person's own session, so that closing it leaves them where they were.
monitor_enter_window() {
  local session
  if [[ -z ${TMUX:-} ]]; then
    tmux select-window -t "$MONITOR_WINDOW" || return
    # tmux also fails when someone ends its server, and then the dashboard is gone because they wanted it so.
    tmux -u attach-session -t "$MONITOR_WINDOW" || ! monitor_find_window
    return
  fi
  session=$(tmux display-message -p '#{session_id}') || return
  tmux select-window -t "$session:$MONITOR_WINDOW" 2>/dev/null || tmux link-window -s "$MONITOR_WINDOW" -t "$session:"
}
