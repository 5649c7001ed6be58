# shellcheck shell=bash
# The filler: autopilot's process that keeps idle cores at work during a model's call or a wait. It never runs beside
# the loop's own steps, so the entry cannot change under a submission. Its queued experiments go on between calls.

FILLER_PROCESS='' FILLER_IS_ANNOUNCED=''
# A call that is over in this many seconds leaves no idle time worth filling.
FILLER_DELAY=3

filler_start() {
  [[ -z $FILLER_PROCESS && -n ${SETTINGS[fills_idle_cores]:-} && ${AUTOKG_FILL_IDLE_CORES:-} != off ]] || return 0
  [[ -n $FILLER_IS_ANNOUNCED ]] || say 'Autopilot uses the cores that the agent leaves idle (experiment.fill_idle_cores)'
  FILLER_IS_ANNOUNCED=yes
  # Without the clerk's pipes and the run's lock.
  (
    sleep "$FILLER_DELAY" >/dev/null 2>&1
    exec "$AUTOKG_PYTHON" -P -u -m autokg.loop.filler $$ "$RUN_WORK_ENDS"
  ) </dev/null 5<&- 6>&- 9<&- &
  FILLER_PROCESS=$!
}

filler_stop() {
  [[ -n $FILLER_PROCESS ]] || return 0
  kill -TERM "$FILLER_PROCESS" 2>/dev/null
  wait "$FILLER_PROCESS" 2>/dev/null
  FILLER_PROCESS=''
}
