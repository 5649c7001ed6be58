# shellcheck shell=bash
# Usage: autokg demo [DIR] [--time-limit 20s]
#
# Makes a practice competition in DIR (default: autokg-demo) from a table that scikit-learn ships, and lets
# autopilot work on it briefly. It needs no key and no network. Given the same DIR again, it goes on from there.
# It takes the options of `autokg run`.
#
# Examples:
#   autokg demo
#   autokg demo /tmp/trial --time-limit 1m

demo_main() {
  local folder=autokg-demo options=() status
  while (($#)); do
    case $1 in
      -h | --help) help_of demo; return ;;
      -*=*) options+=("$1") ;;
      -*) options+=("${@:1:2}"); (($# < 2)) || shift ;;
      *) folder=$1 ;;
    esac
    shift
  done
  set -- --agent autopilot --time-limit 20s ${options[@]+"${options[@]}"}
  (run_parse "$@") || exit
  json_require_jq
  python_find
  mkdir -p -- "$folder" && CDPATH='' cd -- "$folder" || exit 1
  (python_exec demo) || exit
  echo
  "$BASH" "$AUTOKG_ROOT/autokg.sh" run "$@"
  status=$?
  ((status == 0 || status == 21 || status == 22)) || exit "$status"
  printf '\nThat was the demo. Its workspace, where those commands work: cd %q\n' "$folder"
}
