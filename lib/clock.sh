# shellcheck shell=bash
# The time, in milliseconds since the epoch.

# Sets CLOCK. It is called too often to be worth a subshell.
clock_read() {
  if [[ -n ${EPOCHREALTIME:-} ]]; then
    CLOCK=$((${EPOCHREALTIME//[^0-9]/} / 1000))
  else
    CLOCK=$(($(date +%s) * 1000 + 500))
  fi
}

# Whether the moment has come. 0 is never.
clock_is_past() {
  clock_read
  (($1 > 0 && CLOCK >= $1))
}

# Prints 90s, 30m, 8h, 2d, 1.5h or 1h30m in milliseconds. A bare number is seconds.
clock_parse() {
  local rest=${1,,} total=0 thousandths pattern='^([0-9]{1,9})(\.([0-9]+))?([smhd]|$)(.*)$'
  local -A seconds=([s]=1 [m]=60 [h]=3600 [d]=86400)
  while [[ $rest =~ $pattern ]]; do
    thousandths=${BASH_REMATCH[3]}000
    total=$((total + (10#${BASH_REMATCH[1]} * 1000 + 10#${thousandths:0:3}) * ${seconds[${BASH_REMATCH[4]:-s}]}))
    rest=${BASH_REMATCH[5]}
  done
  [[ -z $rest ]] && ((total > 0)) && printf '%s\n' "$total"
}
