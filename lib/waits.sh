# shellcheck shell=bash
# Waiting in plain sight. A wait uses up no loops or rounds, and gives way to --kill and the time limit.

# Usage: waits_until MOMENT CAUSE. Fails if the user cut it short, by --reset-rate-limit or by editing the settings.
waits_until() {
  local settings='' now='' status=0
  [[ ! -f .autokg/config.json ]] || IFS= read -r -d '' settings <.autokg/config.json
  clock_read
  say "Waiting $(waits_length $(($1 - CLOCK))): $2"
  state_wait "$2" "$1"
  until clock_is_past "$1"; do
    [[ ! -f .autokg/config.json ]] || IFS= read -r -d '' now <.autokg/config.json
    if [[ -e .autokg/.wake || $now != "$settings" ]]; then status=1; break; fi
    waits_tick
  done
  rm -f .autokg/.wake
  state_wait
  return "$status"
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
