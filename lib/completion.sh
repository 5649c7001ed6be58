# shellcheck shell=bash
# Usage: autokg completion bash|zsh|fish
#
# Prints the script that lets your shell complete commands, options, agents and ids. The script asks autokg at each
# Tab, so it stays right after an upgrade.
#
# Examples:
#   eval "$(autokg completion bash)"      in ~/.bashrc
#   eval "$(autokg completion zsh)"       in ~/.zshrc, after compinit
#   autokg completion fish > ~/.config/fish/completions/autokg.fish

completion_main() {
  local shell=${1:-}
  help_if_asked completion "$@"
  (($# < 2)) || help_unknown_argument completion "$2"
  case $shell in
    bash | zsh | fish) cat "$AUTOKG_ROOT/lib/completion/autokg.$shell" ;;
    '') say_fatal 'completion needs the name of your shell.' 'For example: autokg completion bash' ;;
    *) say_fatal "there is no completion for $shell" "$(help_suggest "$shell" bash zsh fish)Name bash, zsh or fish." ;;
  esac
}

# `autokg __complete WORD...`, which those scripts call. It prints what the last word may become, and never an error.
completion_words() {
  local command commands
  commands=$(help_commands)
  if (($# > 1)); then
    # A Tab must not set off an installation.
    [[ -n ${AUTOKG_PYTHON:-} ]] || AUTOKG_PYTHON=$AUTOKG_ROOT/.venv/bin/python
    python_exec complete "$commands" "$@"
  fi
  for command in $commands; do
    [[ $command != "${1:-}"* || ($command == -* && -z ${1:-}) ]] || echo "$command"
  done
} 2>/dev/null
