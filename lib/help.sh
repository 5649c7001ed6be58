# shellcheck shell=bash
# The list of commands, and the usage of those that are written in Bash.

help_main() {
  cat <<'TEXT'
autokg enters a Kaggle competition and keeps improving its entry, unattended.

Start
  autokg demo [DIR]                      a short run on a small table; needs no key
  autokg init NAME --data DIR|ZIP        make this folder a workspace, from a competition's files
  autokg init NAME --from-table FILE --target T
                                         or cut a practice competition from a labelled table
  autokg task [--metric M ...]           show what was inferred, or correct it
  autokg check                           is everything ready for a run?

Run and steer
  autokg run [--time-limit 30m] [--max-rounds N] [--max-cost USD] [--agent A] [--model M]
  autokg campaign DIR|ZIP...             several competitions, under one budget and one memory
  autokg comment "TEXT"                  guidance, which the next plan must answer
  autokg --kill [--now]                  stop after the current agent call, or at once
  autokg --reset-rate-limit              forget this hour's calls, and end a wait

Look
  autokg status [--json]                 what it is doing, and the best score
  autokg scores [--json]                 every experiment and submission
  autokg knowledge [--category C]        what this workspace has found out; also: add, search
  autokg cases                           what all workspaces remember; also: show, search, forget, export, import

Take part
  autokg experiment run FILE | list | show ID | wait [ID] | cancel ID
  autokg blend                           bring submissions/best.csv up to date
  autokg validate FILE                   check a submission
  autokg submit [ID]                     have the host score the entry, or one experiment

`autokg COMMAND --help` says more. Options may come before or after the command.
TEXT
}

# Prints the usage in the opening comment of a file in lib/.
help_of() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "$AUTOKG_ROOT/lib/$1.sh"
}

help_unknown() {
  local kind='command'
  [[ $1 == -* ]] && kind='option without a command,'
  say_fatal "unknown $kind $1" 'See autokg --help.'
}

# Usage: help_if_asked FILE ARGUMENT...
help_if_asked() {
  local word
  for word in "${@:2}"; do
    [[ $word != -- ]] || break
    [[ $word != -h && $word != --help ]] || { help_of "$1"; exit 0; }
  done
}
help_is_option() { [[ $1 =~ ^--[a-z][a-z-]*$ ]]; }
help_suggest() { :; }
help_unknown_argument() { say_fatal "$1 does not take $2" "See autokg $1 --help."; }
