# shellcheck shell=bash
monitor_run() { run_main "$@"; }
