# shellcheck shell=bash
# expect WHAT COMMAND... ends the script unless the command succeeds.
expect() { "${@:2}" || { echo "error: expected that $1" >&2 && exit 1; }; }
fails() { ! "$@"; }
