# shellcheck shell=bash
approvals_plan() { :; }
