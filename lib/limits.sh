# shellcheck shell=bash
# The user's own limits on agent calls: per hour, tokens per day, and cost. All are counted in files, so they hold
# across restarts.

LIMITS_DAY=86400000

# Sets LIMITS_UNTIL and LIMITS_CAUSE if a paid call must wait. Ends the run at the cost limit.
limits_check() {
  local most=${SETTINGS[max_calls_per_hour]} budget=${SETTINGS[daily_token_budget]}
  clerk_require limits.hourly
  LIMITS_UNTIL=${CLERK[until]}
  LIMITS_CAUSE="$most calls in an hour (rate_limiting.max_calls_per_hour; autokg --reset-rate-limit lifts it)"
  [[ -n $STATE_MAX_COST ]] || ((budget > 0)) || return 0
  clerk_require limits.spend "max_cost=$STATE_MAX_COST"
  [[ -z ${CLERK[is_over]} ]] || run_end 22 "the cost limit of \$$STATE_MAX_COST is reached"
  if [[ $budget -gt 0 && ${CLERK[tokens_today]} -ge $budget ]]; then
    clock_read
    LIMITS_UNTIL=$(((CLOCK / LIMITS_DAY + 1) * LIMITS_DAY))
    LIMITS_CAUSE="today's $budget tokens are used (rate_limiting.daily_token_budget)"
  fi
}
