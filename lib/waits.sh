# shellcheck shell=bash
# Waiting in plain sight. A wait uses up no loops or rounds, and gives way to --kill and the time limit.

# The causes that time alone does not mend, as lib/agent.sh words them.
WAITS_FOR_A_PERSON='^[a-z-]+: (logged out|out of credit|misconfigured)\.'
WAITS_TOLD=''

# Usage: waits_until MOMENT CAUSE. Fails if the user cut it short, by --reset-rate-limit or by editing the settings.
waits_until() {
  local settings='' now='' status=0
  [[ ! -f .autokg/config.json ]] || IFS= read -r -d '' settings <.autokg/config.json
  clock_read
  say "Waiting $(waits_length $(($1 - CLOCK))): $2"
  state_wait "$2" "$1"
  [[ ! $2 =~ $WAITS_FOR_A_PERSON ]] || waits_tell "${BASH_REMATCH[0]}" "$2"
  until clock_is_past "$1"; do
    [[ ! -f .autokg/config.json ]] || IFS= read -r -d '' now <.autokg/config.json
    if [[ -e .autokg/.wake || $now != "$settings" ]]; then status=1; break; fi
    waits_tick
  done
  rm -f .autokg/.wake
  state_wait
  return "$status"
}

# Usage: waits_tell KIND CAUSE. Once a phase for each kind, however often the loop tries again.
waits_tell() {
  local key="[$STATE_ROUND $STATE_PHASE $1]"
  [[ $WAITS_TOLD != *"$key"* ]] || return 0
  WAITS_TOLD+=$key
  notify_send needs_you "Waiting: $2"
  clerk_ask refresh_report
}

# On a full disk every experiment would fail, and use up loops and rounds.
waits_for_disk() {
  local least=${AUTOKG_MIN_FREE_MB:-200} cause='' ticks
  [[ $least =~ ^[0-9]{1,9}$ ]] || least=200
  # The free kilobytes are the figure before the percentage, whatever spaces the names around them have.
  while [[ $(df -Pk . 2>/dev/null) =~ \ ([0-9]+)\ +[0-9]+%\ +/ ]] && ((BASH_REMATCH[1] / 1024 < 10#$least)); do
    if [[ -z $cause ]]; then
      cause="low disk: less than $least MB is free. Make room, for example with \`autokg clean\`"
      say "Waiting: $cause"
      state_wait "$cause"
      waits_tell disk "$cause"
    fi
    for ((ticks = 0; ticks < 4; ticks++)); do waits_tick; done
  done
  [[ -z $cause ]] || state_wait
}

# Experiments that agents left running belong in the last blend.
waits_for_experiments() {
  local shown=''
  while clerk_require pending && [[ -n ${CLERK[progress]} ]]; do
    if [[ ${CLERK[progress]} != "$shown" ]]; then
      shown=${CLERK[progress]}
      say "Waiting for $shown"
      state_wait "a long job: $shown"
    fi
    waits_tick
  done
}

waits_tick() {
  run_end_if_due "$RUN_WORK_ENDS"
  sleep 0.25
}

waits_length() {
  local whole=$((($1 + 999) / 1000))
  if ((whole < 120)); then echo "${whole}s"; else printf '%dh%02dm\n' $((whole / 3600)) $((whole / 60 % 60)); fi
}
