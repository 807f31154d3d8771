# shellcheck shell=bash
# What the scripts of this folder share: the cache, and the outside packages in it.

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ironrail/conformance
# The suites are built once, and find whichever library was last installed here.
prefix=$cache/ironrail
readonly MPI4PY=4.1.2
failures=0 scores=()

fail() {
  echo "conformance: $*" >&2
  exit 2
}

# Usage: begin BUILD
begin() {
  mkdir -p "$cache"
  "$top/ci/install" "$1" "$prefix"
  unset "${!IRONRAIL_@}"
  export IRONRAIL_NAME_FOLDER=$cache/names
}

finish() {
  printf '%s\n' '' "${scores[@]}"
  ((failures == 0))
}

# Usage: once NAME COMMAND... Runs it in the cache unless it has succeeded before, and shows its output if it fails.
once() {
  local name=$1 status
  shift
  [[ ! -e $cache/$name.done ]] || return 0
  echo "conformance: preparing $name, in $cache" >&2
  set +e
  (set -e && cd "$cache" && "$@") >"$cache/$name.log" 2>&1
  status=$?
  set -e
  ((status == 0)) || fail "$(tail -n 20 "$cache/$name.log")"$'\n'"preparing $name failed; all of its output is in $cache/$name.log"
  touch "$cache/$name.done"
}

# Usage: peer PACKAGE. Prints the prefix of conda-forge's build: the folder of that name in PEERS, or the one that `make race` uses.
peer() {
  local folder
  for folder in ${PEERS-}; do [[ ${folder##*/} != "$1" ]] || { echo "$folder" && return; }; done
  folder=${cache%/*}/peers/$1
  if [[ ! -e $folder/.complete ]]; then
    command -v micromamba >/dev/null || fail "$1 is needed; install micromamba, or name a folder of conda-forge's $1 in PEERS"
    rm -rf "$folder"
    micromamba create --quiet --yes --override-channels -c conda-forge "$1" -p "$folder" >&2 || fail "micromamba could not fetch $1"
    touch "$folder/.complete"
  fi
  echo "$folder"
}

# Usage: fetch_mpi4py ENVIRONMENT. Makes that Python environment, and unpacks mpi4py's source.
fetch_mpi4py() {
  "$top/ci/setup" python
  python3 -m venv "$1"
  "$1/bin/pip" install numpy setuptools wheel cython
  [[ -f mpi4py-$MPI4PY.tar.gz ]] || "$1/bin/pip" download --no-binary mpi4py --no-deps --no-build-isolation "mpi4py==$MPI4PY"
  tar xf "mpi4py-$MPI4PY.tar.gz"
}

# Usage: run_mpi4py ENVIRONMENT RANKS [OPTION]... The options are for mpiexec.
run_mpi4py() {
  local name=$1 ranks=$2 log=$cache/mpi4py-$1-$2.log verdict=passed
  shift 2
  (cd "$cache/mpi4py-$MPI4PY" && IRONRAIL_CHANNELS=shm IRONRAIL_STATS=1 timeout 1800 "$prefix/bin/mpiexec" -n "$ranks" "$@" \
    "$cache/$name/bin/python" test/main.py -v) >"$log" 2>&1 && grep -aq 'ironrail: stats: rank 0 ' "$log" ||
    verdict="FAILED (see $log)" failures=$((failures + 1))
  scores+=("mpi4py ($name) on $ranks: $verdict: $(grep -aoE 'Ran [0-9]+ tests|(OK|FAILED) \(.*\)' "$log" | sort -ru | paste -sd ' ')")
}
