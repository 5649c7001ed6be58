#compdef autokg
_autokg() {
  local -a found
  found=(${(f)"$(${~words[1]} __complete "${(@)words[2,CURRENT-1]}" "$PREFIX")"})
  if (($#found)); then compadd -- $found; else _files; fi
}
# As a file in $fpath, this is the body of _autokg itself.
if [[ $funcstack[1] == _autokg ]]; then _autokg "$@"; else compdef _autokg autokg; fi
