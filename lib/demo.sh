# shellcheck shell=bash
# `autokg demo`: a short run in the workspace that autokg/cli/demo.py makes.

demo_main() {
  local status
  python_parse autokg.cli "$@"
  CDPATH='' cd -- "$DEMO_FOLDER" || exit 1
  echo
  "$BASH" "$AUTOKG_ROOT/autokg.sh" run "${RUN_OPTIONS[@]}"
  status=$?
  ((status == 0 || status == 21 || status == 22)) || exit "$status"
  printf '\nThat was the demo. Its workspace, where those commands work: cd %q\n' "$DEMO_FOLDER"
}
