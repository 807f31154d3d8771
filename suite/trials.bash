# shellcheck shell=bash
# What the scripts beside this share: a scratch folder, and trials that are counted.

# shellcheck disable=SC2034 # It is for those scripts.
top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
scratch=$(mktemp -d) failures=0
trap 'rm -rf "$scratch"' EXIT
unset "${!IRONRAIL_@}"

# Usage: trial NAME PATTERN COMMAND... The command must succeed, and print a line that matches.
trial() {
  if ("${@:3}") >"$scratch/log" 2>&1 </dev/null && grep -aqE -- "$2" "$scratch/log"; then
    echo "ok      $1"
  else
    echo "FAILED  $1"
    tail -n 20 "$scratch/log" | sed 's/^/    | /'
    failures=$((failures + 1))
  fi
}

fails() { ! "$@"; }
