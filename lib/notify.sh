# shellcheck shell=bash
# Tells the user of an event.

# Usage: notify_send EVENT MESSAGE
notify_send() { clerk_ask notify "event=$1" "message=$2"; }
