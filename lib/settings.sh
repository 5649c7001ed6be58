# shellcheck shell=bash
# The settings that the loop acts on. They are read again before each phase, and after each call and wait.

declare -A SETTINGS=()

settings_load() {
  local key
  clerk_require settings
  for key in "${!CLERK[@]}"; do SETTINGS[$key]=${CLERK[$key]}; done
  [[ -z $RUN_MAX_ROUNDS ]] || SETTINGS[max_rounds]=$RUN_MAX_ROUNDS
  board_set_deadline
}
