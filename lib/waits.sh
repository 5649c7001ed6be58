# shellcheck shell=bash
# Waits, which `autokg status` shows. A wait uses up no loops or rounds, and gives way to --kill and the time limit.

WAITS_NOTIFIED=''
# Set when data/raw may be damaged.
WAITS_MUST_CHECK_DATA=1

# Usage: waits_until MOMENT CAUSE TOPIC [COMMAND...]. A TOPIC is given where only the user can remove the cause, and is
# notified. The wait also ends once COMMAND succeeds, and then MOMENT may be 0, for never.
# Fails if the user cut the wait short, by --reset-rate-limit or by editing the settings. Ends early if the clock is set.
waits_until() {
  local settings='' now='' status=0 changes=$CLOCK_CHANGES
  [[ ! -f .autokg/config.json ]] || IFS= read -r -d '' settings <.autokg/config.json
  clock_read
  if (($1 > 0)); then say "Waiting $(waits_length $(($1 - CLOCK))): $2"; else say "Waiting for $2"; fi
  state_wait "$2" "${1#0}"
  [[ -z $3 ]] || waits_notify "$3" "$2"
  filler_start
  until clock_is_past "$1" || ((CLOCK_CHANGES > changes)) || { (($# > 3)) && "${@:4}"; }; do
    [[ ! -f .autokg/config.json ]] || IFS= read -r -d '' now <.autokg/config.json
    if [[ -e .autokg/.wake || $now != "$settings" ]]; then status=1; break; fi
    waits_tick
  done
  filler_stop
  rm -f .autokg/.wake
  state_wait
  return "$status"
}

# Usage: waits_notify TOPIC CAUSE. Notifies once a phase for each topic, however often the loop retries.
waits_notify() {
  local key="[$STATE_ROUND $STATE_PHASE $1]"
  [[ $WAITS_NOTIFIED != *"$key"* ]] || return 0
  [[ $WAITS_NOTIFIED == "[$STATE_ROUND "* ]] || WAITS_NOTIFIED=''
  WAITS_NOTIFIED+=$key
  notify_send needs_you "Waiting: $2"
  clerk_ask refresh_report
}

# Sets WAITS_LOW_DISK to the cause, and leaves the clerk's last reply as it was.
waits_disk_is_low() {
  local -A CLERK=()
  clerk_ask limits.disk
  WAITS_LOW_DISK=${CLERK[cause]:-}
  [[ -n $WAITS_LOW_DISK ]]
}

# On a full disk every experiment would fail, and use up loops and rounds.
waits_for_disk() {
  waits_disk_is_low || return 0
  say "Waiting: $WAITS_LOW_DISK"
  state_wait "$WAITS_LOW_DISK"
  waits_notify disk "$WAITS_LOW_DISK"
  while waits_disk_is_low; do waits_tick; done
  state_wait
}

# Waits for the user to restore data that an agent has changed, and that was too large to back up.
waits_for_data() {
  local cause='' accept_loss=''
  [[ -n $WAITS_MUST_CHECK_DATA ]] || return 0
  while clerk_ask agent.missing_data "accept_loss=$accept_loss" && [[ -n ${CLERK[files]} ]]; do
    if [[ -z $cause ]]; then
      cause="damaged data: put ${CLERK[files]} back. To take the data as it is: \`autokg task --refresh\`, then \`autokg --reset-rate-limit\`"
      rm -f .autokg/.wake
      say "Waiting: $cause"
      state_wait "$cause"
      waits_notify data "$cause"
    fi
    waits_tick
    [[ ! -e .autokg/.wake ]] || accept_loss=yes
  done
  WAITS_MUST_CHECK_DATA=''
  [[ -z $cause ]] || state_wait
}

# Experiments that agents left running belong in the last blend.
waits_for_experiments() {
  local shown='' announced='' due=0
  while clerk_require pending && [[ -n ${CLERK[progress]} ]]; do
    if [[ ${CLERK[progress]} != "$shown" ]]; then
      shown=${CLERK[progress]}
      state_wait "a long job: $shown"
      # A network's progress changes every few seconds.
      if [[ ${CLERK[running]} != "$announced" ]] || ((SECONDS >= due)); then
        announced=${CLERK[running]} due=$((SECONDS + 60))
        say "Waiting for $shown"
      fi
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
