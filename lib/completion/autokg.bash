# shellcheck shell=bash
_autokg() {
  local word words=()
  # Bash cuts --agent=claude into three words, and completes only the last.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do [[ $word == = ]] || words+=("$word"); done
  [[ ${COMP_WORDS[COMP_CWORD]} != = ]] || words+=('')
  COMPREPLY=()
  while IFS= read -r word; do COMPREPLY+=("$word"); done < <("${1/#\~/$HOME}" __complete "${words[@]}")
}
complete -o default -F _autokg autokg
