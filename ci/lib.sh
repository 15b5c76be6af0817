# shellcheck shell=bash disable=SC2034 # The stage scripts read the variables.
# What the stage scripts share.
#
#   CI_WORK       where builds, results and logs go (target/ci)
#   CI_BUILD_ID   names a build; when set, execute and release take no other
set -euo pipefail
shopt -s inherit_errexit

root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/..")
work=$(readlink -m "${CI_WORK:-$root/target/ci}")
build=$work/build
results=$work/results
tools=${XDG_CACHE_HOME:-$HOME/.cache}/ggml-fat-ci
script=$(readlink -f "$0")
me=ci/${0##*/}
export CI_WORK=$work

# The oldest glibc that releases run on.
floor=2.17
# A lane that exits with this could not run.
not_run=77

die() {
  echo "$me: $*" >&2
  exit 1
}

usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$script" | grep -v '^shellcheck' >&2
  exit 2
}

# Starts a stage in the checkout's root. Its time is recorded for ci/summary, however it ends.
stage() {
  cd "$root"
  mkdir -p "$work"
  echo "== $me"
  trap 'end_stage $?' EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

end_stage() {
  local verdict=passed
  (($1 == 0)) || verdict=failed
  echo "${me#ci/} $verdict $SECONDS" >>"$work/stages"
  echo "== $me $verdict in $SECONDS s"
}

# need COMMAND[:PACKAGE]...: installs the Debian packages of the commands that are missing.
need() {
  local entry missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300)
  for entry; do
    command -v "${entry%%:*}" >/dev/null || missing+=("${entry#*:}")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  echo "$me: installing ${missing[*]}" >&2
  # One unreachable third-party source fails the update, and need not fail the install.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null
}

need_for_lanes() {
  need curl qemu-x86_64:qemu-user xorriso python3 pip3:python3-pip update-ca-certificates:ca-certificates
}

# conda NAME PACKAGE...: puts conda-forge packages in $tools/NAME, once. Fails without micromamba.
conda() {
  local prefix=$tools/$1
  [[ ! -f $prefix/complete ]] || return 0
  command -v micromamba >/dev/null || return 1
  for _ in 1 2 3; do
    rm -rf "$prefix"
    if micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" >&2; then
      touch "$prefix/complete"
      return 0
    fi
  done
  return 1
}

# python_tools NAME REQUIREMENT...: puts PyPI's packages in the virtual environment $tools/NAME, once.
python_tools() {
  local prefix=$tools/$1
  [[ $(cat "$prefix/complete" 2>/dev/null) != "${*:2}" ]] || return 0
  need python3 pip3:python3-pip
  python3 -m venv --clear --without-pip "$prefix"
  pip3 --python "$prefix/bin/python" install --quiet "${@:2}"
  echo "${*:2}" >"$prefix/complete"
}

version() {
  sed -n '/^\[workspace.package\]/,/^$/s/^version = "\(.*\)"/\1/p' "$root/Cargo.toml"
}

# Sets up the compiler's environment. Every stage that compiles calls this, so all share one release build.
prepare_compiler() {
  need cc:gcc
  if conda "glibc-$floor" "sysroot_linux-64=$floor" libgcc; then
    export GGML_FAT_SYSROOT=$tools/glibc-$floor/x86_64-conda-linux-gnu/sysroot
  else
    unset GGML_FAT_SYSROOT
    echo "$me: micromamba is missing or failed, so this links against the system's glibc and cannot be released" >&2
  fi
  # A job takes up to 2 GiB.
  local free limit jobs
  free=$(awk '/^MemAvailable/ { print int($2 / 1024) }' /proc/meminfo)
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null) || true
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit >> 20 < free)); then free=$((limit >> 20)); fi
  jobs=$((free / 2048 < $(nproc) ? free / 2048 : $(nproc)))
  export CARGO_BUILD_JOBS=${CARGO_BUILD_JOBS:-$((jobs > 0 ? jobs : 1))} CARGO_INCREMENTAL=${CARGO_INCREMENTAL:-0}
}

# stage_release DIR [TIER...]: builds every library and the ggml-fat program into DIR.
stage_release() {
  (cd "$root" && cargo run --quiet --package ggml-fat-builder --example stage -- "$@")
}

# hashes DIR PATH...: the SHA-256 of every file at or under the paths, in a fixed order.
hashes() {
  (cd "$1" && find "${@:2}" -name __pycache__ -prune -o ! -type d -print0 | LC_ALL=C sort -z | xargs -0r sha256sum)
}

# All that a build or a lane depends on.
sources=(Cargo.toml Cargo.lock LICENSE README.md benchmarks builder ci cli cpu-variants loader packaging platform switch testing)

source_hash() {
  hashes "$root" "${sources[@]}" | sha256sum | cut -d ' ' -f 1
}

artifact_hashes() {
  hashes "$build" . | grep -v '  \./record$'
}

# recorded KEY: a field of the build's record.
recorded() {
  sed -n "s/^$1 //p" "$build/record"
}

# Prints why the build may not be used, if it may not.
build_problem() {
  if [[ ! -f $build/record ]]; then
    echo "there is no finished build in $build; run ci/build"
  elif [[ $(recorded format) != 1 ]]; then
    echo "the build's record is not in format 1; run ci/build"
  elif [[ -n ${CI_BUILD_ID:-} && $(recorded id) != "$CI_BUILD_ID" ]]; then
    echo "the build was left by the run $(recorded id), and this is $CI_BUILD_ID"
  elif [[ $(recorded source) != "$(source_hash)" ]]; then
    echo "the build is stale: the source has changed since; run ci/build"
  else
    diff <(recorded file) <(artifact_hashes) |
      sed -n 's|^[<>] .*  \./\(.*\)|\1 is missing, changed or not from this build|p' | head -n 1 || true
  fi
}

# tiers_of ARCH: the tiers that we build for an architecture, a name on each line, from its table.
tiers_of() {
  sed -n '/^tiers! {/,/^}/s/^.*_TIER "\([^"]*\)".*/\1/p' "$root/cpu-variants/tiers/src/$1/table.rs" | grep . ||
    die "the table of $1 has no tier"
}

# The lanes' table, without its comments: name, expected tier, kind, CPU.
lanes() {
  grep '^[a-z]' "$root/ci/lanes.d/table"
}

# verdict LANE: passed, flaky, failed or not-run. Only a result for the present build counts.
verdict() {
  local found=not-run id=
  [[ ! -f $results/$1.result ]] || read -r found _ id _ <"$results/$1.result"
  if [[ $id == "$(build_identity)" ]]; then echo "$found"; else echo not-run; fi
}

build_identity() {
  { cat "$build/record" 2>/dev/null || true; } | sha256sum | cut -c 1-16
}

# Defines "cached", "fetch_debian" and the rest of what ci/hosts fetches with.
use_debian() {
  cache=${GGML_FAT_HOSTS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ggml-fat-hosts}
  # shellcheck source=ci/hosts.d/fetch.sh
  source "$root/ci/hosts.d/fetch.sh"
}
