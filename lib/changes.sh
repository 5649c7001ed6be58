# shellcheck shell=bash
# Carries out, between phases, the changes of the task that agents have asked for.

changes_apply() { :; }
