# shellcheck shell=bash
# Tells the user of an event, through notify.command. base/notify.py does the work.

# Usage: notify_send EVENT MESSAGE. It never fails, and leaves the clerk's last reply as it was.
notify_send() {
  local -A CLERK=()
  clerk_ask notify "event=$1" "message=$2" || :
}
