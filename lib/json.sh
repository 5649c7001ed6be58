# shellcheck shell=bash
# Writing the state files that the Bash side owns.

json_require_jq() {
  command -v jq >/dev/null && return
  [[ -f $AUTOKG_ROOT/install.sh && -z ${AUTOKG_PYTHON:-} ]] && { "$BASH" "$AUTOKG_ROOT/install.sh" --no-link || exit 1; return; }
  say_fatal 'jq is not installed.' 'Install it: sudo apt-get install jq, or brew install jq'
}

# Usage: json_replace FILE TEXT. The file changes whole, or not at all.
json_replace() {
  local draft=$1.$BASHPID.new
  [[ -d ${1%/*} ]] || mkdir -p "${1%/*}"
  printf '%s\n' "$2" >"$draft" && mv -f "$draft" "$1" && return
  rm -f "$draft"
  return 1
}

# Usage: json_keep FILE TEXT. As json_replace, for what must outlast a power cut and an agent's carelessness too.
json_keep() { printf '%s\n' "$2" | "$AUTOKG_PYTHON" -P -m autokg.base.scribe write "$1"; }

# Usage: json_kept FILE. Prints it as autokg last wrote it, whatever the agent of the moment has done to it.
json_kept() { "$AUTOKG_PYTHON" -P -m autokg.base.scribe read "$1"; }

# Usage: json_locked NAME COMMAND... Runs the command under the lock that Python knows by that name.
# The kernel ties a lock to the open file, so it outlasts the Python that takes it and ends with this block.
json_locked() {
  local locks=$WORKSPACE/.autokg/locks
  [[ -d $locks ]] || mkdir -p "$locks"
  { "$AUTOKG_PYTHON" -I -S -c 'import fcntl; fcntl.flock(8, fcntl.LOCK_EX)' && "${@:2}"; } 8>>"$locks/$1"
}

# Usage: json_quote VARIABLE TEXT. Sets the variable to a JSON string, or to null for no text.
json_quote() {
  local text=${2//\\/\\\\}
  text=${text//\"/\\\"}
  if [[ -n $text ]]; then printf -v "$1" '"%s"' "${text//[$'\001'-$'\037']/ }"; else printf -v "$1" null; fi
}
