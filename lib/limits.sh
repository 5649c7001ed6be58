# shellcheck shell=bash
# Usage: autokg --reset-rate-limit
#
# Forgets this hour's agent calls, and has a run that is waiting try again now.
#
# Examples:
#   autokg --reset-rate-limit      once you have logged in again

# The user's own limits on agent calls: per hour, tokens per day, and cost. All are counted in files, so they hold
# across restarts.
LIMITS_HOUR=3600000
LIMITS_DAY=86400000
LIMITS_CALLS=() LIMITS_SAVED=''

# Sets LIMITS_UNTIL and LIMITS_CAUSE if a paid call must wait. Ends the run at the cost limit.
limits_check() {
  local most=${SETTINGS[max_calls_per_hour]} budget=${SETTINGS[daily_token_budget]}
  limits_read_calls
  if ((${#LIMITS_CALLS[@]} >= most)); then
    LIMITS_UNTIL=$((LIMITS_CALLS[${#LIMITS_CALLS[@]} - most] + LIMITS_HOUR))
    LIMITS_CAUSE="$most calls in an hour (rate_limiting.max_calls_per_hour; autokg --reset-rate-limit lifts it)"
  fi
  [[ $STATE_MAX_COST != null ]] || ((budget > 0)) || return 0
  clerk_require spend "max_cost=$STATE_MAX_COST"
  [[ -z ${CLERK[is_over]} ]] || run_end 22 "the cost limit of \$$STATE_MAX_COST is reached"
  if [[ $budget -gt 0 && ${CLERK[tokens_today]} -ge $budget ]]; then
    LIMITS_UNTIL=$(((CLOCK / LIMITS_DAY + 1) * LIMITS_DAY))
    LIMITS_CAUSE="today's $budget tokens are used (rate_limiting.daily_token_budget)"
  fi
}

# Usage: limits_read_calls [MILLISECONDS TO MOVE THEM BY]. Sets LIMITS_CALLS to the moments of the last hour's calls.
limits_read_calls() {
  local text='' moment moments is_ahead=''
  clock_read
  [[ ! -f $WORKSPACE/.autokg/calls.json ]] || IFS= read -r -d '' text <"$WORKSPACE/.autokg/calls.json"
  # While the file is as it was saved, only the oldest call and the newest need a look.
  if [[ $# == 0 && ${#LIMITS_CALLS[@]} -gt 0 && $text == "$LIMITS_SAVED"$'\n' ]]; then
    ((LIMITS_CALLS[0] <= CLOCK - LIMITS_HOUR || LIMITS_CALLS[${#LIMITS_CALLS[@]} - 1] > CLOCK)) || return 0
  fi
  LIMITS_SAVED=''
  IFS=$', ]\t\r\n' read -r -d '' -a moments <<<"${text#*\[}"
  LIMITS_CALLS=()
  for moment in ${moments[@]+"${moments[@]}"}; do
    [[ -n $moment && $moment != *[^0-9]* ]] || continue
    moment=$((10#$moment + ${1:-0}))
    # One that lies ahead was made before the clock was set back between two runs. Its hour starts again.
    ((moment <= CLOCK + 2000)) || moment=$CLOCK is_ahead=1
    ((moment <= CLOCK - LIMITS_HOUR)) || LIMITS_CALLS+=("$moment")
  done
  [[ -z $is_ahead ]] || limits_save_calls
}

limits_save_calls() {
  local moments=''
  ((${#LIMITS_CALLS[@]} == 0)) || printf -v moments '%s, ' "${LIMITS_CALLS[@]}"
  LIMITS_SAVED="{\"version\": 1, \"calls\": [${moments%, }]}"
  json_replace "$WORKSPACE/.autokg/calls.json" "$LIMITS_SAVED"
}

limits_count_call() {
  limits_read_calls
  LIMITS_CALLS+=("$CLOCK")
  limits_save_calls
}

# Usage: limits_shift MILLISECONDS. For a clock that has been set.
limits_shift() {
  limits_read_calls "$1"
  limits_save_calls
}

limits_reset() {
  help_if_asked limits "$@"
  (($# == 0)) || help_unknown_argument --reset-rate-limit "$1"
  [[ -z ${AUTOKG_ROLE:-} ]] || say_fatal 'only the user may reset the rate limit.' 'Go on with your task.'
  workspace_find
  python_find
  json_keep "$WORKSPACE/.autokg/calls.json" '{"version": 1, "calls": []}' || exit 1
  json_replace "$WORKSPACE/.autokg/.wake" '' || exit 1
  echo "This hour's calls are forgotten. A run that is waiting tries again now."
}
