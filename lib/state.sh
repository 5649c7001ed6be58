# shellcheck shell=bash
# .autokg/round_state.json: where the loop is. Only this file writes it, and only while it holds the run's lock.

STATE_ROUND=0
STATE_PHASE=setup
# The phase's current attempt, from 1. It is 0 until the phase has called its agent.
STATE_LOOP=0
STATE_HISTORY=''
STATE_MAX_COST=''
STATE_AGENT=''
STATE_WAITING=null
STATE_ENDED=''
# Until then, a save would write over the file with round 0.
STATE_IS_LOADED=''

state_require_jq() {
  command -v jq >/dev/null && return
  [[ -z $PYTHON_IS_GIVEN ]] || say_fatal 'jq is not installed.' 'Install it: sudo apt-get install jq, or brew install jq'
  "$BASH" "$AUTOKG_ROOT/install.sh" --no-link || exit 1
}

state_load() {
  local file=$WORKSPACE/.autokg/round_state.json fields
  STATE_IS_LOADED=1
  [[ -e $file ]] || return 0
  # shellcheck disable=SC2016
  if ! fields=$(jq -er '
    def whole: if type == "number" and . >= 0 and . == floor then . else error("\(tojson) is no count") end;
    if .version > 1 then error("it has format version \(.version), which needs a newer autokg") else . end
    | (.round | whole), (.loop | whole), (.phase | strings), (.max_cost | numbers // ""),
      (.history // [] | map(tojson) | join(", ")) + " "' "$file" 2>&1); then
    say_fatal "$file cannot be read: ${fields##*: }" 'Mend it, or remove it to start again at round 0 with all results kept.'
  fi
  { read -r STATE_ROUND; read -r STATE_LOOP; read -r STATE_PHASE; read -r STATE_MAX_COST; read -r STATE_HISTORY; } <<<"$fields"
}

# On a full disk the file stays as it was, and the next save makes up for it.
state_save() {
  local agent ended text ends=null file=.autokg/round_state.json
  [[ -n $STATE_IS_LOADED ]] || return 0
  ((RUN_ENDS == 0)) || ends=$((RUN_ENDS / 1000))
  state_quote agent "$STATE_AGENT"
  state_quote ended "$STATE_ENDED"
  printf -v text '{\n  "version": 1,\n  "round": %d,\n  "phase": "%s",\n  "loop": %d,\n  "pid": %d,\n  "started": %d,
  "ends": %s,\n  "max_rounds": %s,
  "agent": %s,\n  "waiting": %s,\n  "ended": %s,\n  "max_cost": %s,\n  "history": [%s]\n}' \
    "$STATE_ROUND" "$STATE_PHASE" "$STATE_LOOP" $$ $((RUN_BEGAN / 1000)) "$ends" "${RUN_MAX_ROUNDS:-null}" \
    "$agent" "$STATE_WAITING" "$ended" "${STATE_MAX_COST:-null}" "$STATE_HISTORY"
  [[ -d ${file%/*} ]] || mkdir -p "${file%/*}"
  { printf '%s\n' "$text" >"$file.$$.new" && mv -f "$file.$$.new" "$file"; } || rm -f "$file.$$.new"
} 2>/dev/null

# Usage: state_quote VARIABLE TEXT. Sets the variable to a JSON string, or to null for no text.
state_quote() {
  local text=${2//\\/\\\\}
  text=${text//\"/\\\"}
  if [[ -n $text ]]; then printf -v "$1" '"%s"' "${text//[$'\001'-$'\037']/ }"; else printf -v "$1" null; fi
}

state_enter() {
  STATE_PHASE=$1 STATE_LOOP=0 STATE_AGENT=''
  state_save
}

# Usage: state_wait [CAUSE [UNTIL]]. With no cause, the wait is over.
state_wait() {
  local cause until=null
  state_quote cause "${1:-}"
  [[ -z ${2:-} ]] || until=$(($2 / 1000))
  STATE_WAITING=null
  [[ -z ${1:-} ]] || STATE_WAITING="{\"cause\": $cause, \"until\": $until}"
  state_save
}
