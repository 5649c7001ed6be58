# shellcheck shell=bash
# The list of commands, the usage of those that are written in Bash, and what a mistyped word may have meant.

help_main() {
  cat <<'TEXT'
autokg enters a Kaggle competition and keeps improving its entry, unattended.

Start
  autokg demo [DIR]                      a short run on a small table; needs no key
  autokg init NAME|URL                   make this folder a workspace, for a competition on Kaggle
  autokg init NAME --data DIR|ZIP        or from a competition's files
  autokg init NAME --from-table FILE --target T
                                         or cut a practice competition from a labelled table
  autokg task [--metric M ...]           show what was inferred, or correct it
  autokg check                           is everything ready for a run?

Run and steer
  autokg run [--time-limit 30m] [--max-rounds N] [--max-cost USD] [--agent A] [--model M]
  autokg campaign DIR|ZIP...             several competitions, under one budget and one memory
  autokg comment "TEXT"                  guidance, which the next plan must answer
  autokg comments [withdraw ID]          each comment with the plan's answer, or take one back
  autokg approve                         let a plan or a submission that waits for you go ahead
  autokg reject ["REASON"]               or send it back
  autokg --kill [--now]                  stop after the current agent call, or at once
  autokg --reset-rate-limit              forget this hour's calls, and end a wait

Look
  autokg --monitor [run]                 the dashboard: the live transcript, the status and the scores
  autokg status [--json]                 what it is doing, and the best score
  autokg scores [--json]                 every experiment and submission
  autokg report [--open]                 one HTML page: scores, experiments, the data, each round, the cost
  autokg knowledge [--category C]        what this workspace has found out; also: add, search
  autokg cases                           what all workspaces remember; also: show, search, forget, export, import

Take part
  autokg experiment run FILE | list | show ID | wait [ID] | cancel ID | import
  autokg validation [set | export]       show the folds, change them, or write them to a file
  autokg data [add FILE | remove NAME]   outside rows that train, and never validate
  autokg blend                           bring submissions/best.csv up to date
  autokg validate FILE                   check a submission
  autokg submit [ID]                     have the host score the entry, or one experiment
  autokg finals                          which two submissions should count
  autokg export [ID] [--notebook]        the entry as one script or notebook that runs offline

Keep house
  autokg clean [--yes]                   remove empty runs, and the bulky files of losing experiments
  autokg completion bash|zsh|fish        the script for your shell's Tab key
  autokg help [COMMAND]                  more on a command, with examples; or COMMAND --help
  autokg --version

Options may come before or after the command.
TEXT
}

help_commands() {
  help_main | sed -n 's/^  autokg \([a-z-][a-z-]*\).*/\1/p' | sort -u
  echo --help
}

# Whether one of these words is a command.
help_has_command() {
  local word commands
  commands=$'\n'$(help_commands)$'\n'
  for word; do [[ $word == -* || $commands != *$'\n'"$word"$'\n'* ]] || return 0; done
  return 1
}

# Prints the usage in the opening comment of a file in lib/.
help_of() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "$AUTOKG_ROOT/lib/$1.sh"
}

# Usage: help_if_asked FILE ARGUMENT...
help_if_asked() {
  local word
  for word in "${@:2}"; do
    [[ $word != -- ]] || break
    [[ $word != -h && $word != --help ]] || { help_of "$1"; exit 0; }
  done
}

# Whether a word was meant as an option, where free text may stand too.
help_is_option() { [[ $1 =~ ^--[a-z][a-z-]*$ ]]; }

help_unknown() {
  local kind='command' meant=$1
  local -A others=([stop]=--kill [start]=run [resume]=run [dashboard]=--monitor [watch]=--monitor [leaderboard]=scores)
  [[ $1 == -* ]] && kind='option without a command,'
  [[ $1 =~ ^[a-z]+$ ]] && meant=${others[$1]:-$1}
  # shellcheck disable=SC2046
  say_fatal "unknown $kind $1" "$(help_suggest "$meant" $(help_commands))See autokg --help."
}

# Usage: help_unknown_argument COMMAND WORD. The options to choose from are those in the usage of the caller's file.
help_unknown_argument() {
  local file=${BASH_SOURCE[1]##*/} hint=''
  # shellcheck disable=SC2046
  [[ $2 != -* ]] || hint=$(help_suggest "${2%%=*}" --help $(help_of "${file%.sh}" | sed '/^$/,$d' | grep -o -e '--[a-z-]*'))
  [[ $hint != "Did you mean ${2%%=*}? " ]] || hint=''
  say_fatal "$1 does not take $2" "${hint}See autokg $1 --help."
}

# Usage: help_suggest WORD CHOICE... Prints "Did you mean ...? " if one of the choices is close.
help_suggest() {
  local typed=${1:0:40} choice bare distance nearest='' least
  typed=${typed,,} && typed=${typed#-} && typed=${typed#-}
  least=$((${#typed} < 3 ? 1 : ${#typed} < 5 ? 2 : 3))
  for choice in "${@:2}"; do
    bare=${choice#--}
    distance=$(help_distance "$typed" "$bare")
    ((${#typed} < 3 || distance < 2)) || [[ $bare != "$typed"* ]] || distance=1
    ((distance >= least)) || least=$distance nearest=$choice
  done
  [[ -z $nearest ]] || printf 'Did you mean %s? ' "$nearest"
}

# Prints how many letters must be added, dropped, changed or swapped to make one word of the other.
help_distance() {
  local i j cost older=() last=() row=()
  for ((j = 0; j <= ${#2}; j++)); do row[j]=$j; done
  for ((i = 1; i <= ${#1}; i++)); do
    older=(${last[@]+"${last[@]}"}) last=("${row[@]}") row=("$i")
    for ((j = 1; j <= ${#2}; j++)); do
      cost=${last[j - 1]}
      [[ ${1:i-1:1} == "${2:j-1:1}" ]] || cost=$((cost + 1))
      ((cost <= last[j] + 1)) || cost=$((last[j] + 1))
      ((cost <= row[j - 1] + 1)) || cost=$((row[j - 1] + 1))
      if ((i > 1 && j > 1)) && [[ ${1:i-2:2} == "${2:j-1:1}${2:j-2:1}" ]] && ((cost > older[j - 2] + 1)); then
        cost=$((older[j - 2] + 1))
      fi
      row[j]=$cost
    done
  done
  echo "${row[${#2}]}"
}
