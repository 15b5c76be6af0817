# shellcheck shell=bash disable=SC2034,SC2154 # ci/installs sets the variables, and checks.sh reads the rest.
# Makes each install as its users do. A check gets a copy at "$tree", and starts programs in it through "${enter[@]}".

enter=()

make_speech() {
  espeak-ng -s 140 --stdout 'The weather is very nice today, and I would like to go for a walk.' |
    sox --no-dither --type wav - --rate 16000 --channels 1 --bits 16 --type wav "$1"
}

# The environments hold their own path, so they are made where they stay.
environment() {
  tree=$cache/installs/$1
  [[ ! -f $tree.ready ]] || return 0
  rm -rf "$tree"
  mkdir -p "${tree%/*}"
  "${@:2}"
  touch "$tree.ready"
}

# from_conda PACKAGE [VERSION [BUILD]]
from_conda() {
  micromamba create --quiet --yes --prefix "$tree" --override-channels --channel conda-forge "$1=${2:-*}=${3:-cpu*}"
}

from_pypi() {
  python3 -m venv "$tree"
  "$tree/bin/pip" install --quiet --disable-pip-version-check "$1"
}

copy_of() {
  cp --archive --link "$1" "$scratch/tree"
  tree=$scratch/tree
}

conda_llama() {
  environment conda from_conda llama.cpp
  copy_of "$tree"
}

node_project() {
  copy_of "$cache/node"
  mkdir -p "$tree/node_modules/@node-llama-cpp"
  mv "$tree"/cpu/node_modules/@node-llama-cpp/* "$tree/node_modules/@node-llama-cpp"
  cp "$root/ci/hosts.d/generate.mjs" "$tree"
}

# Debian's ggml has the folder of its backends built in, so its programs run with the unpacked tree as their root.
debian_root() {
  local name
  copy_of "$cache/llama"
  for name in bin lib lib64; do ln -sfn "usr/$name" "$tree/$name"; done
  mkdir -p "$tree"/{proc,sys,dev,tmp} "$tree$kit" "$tree$cache"
  # shellcheck disable=SC2016 # The inner shell expands these.
  enter=(unshare --map-root-user --mount sh -ec '
    for folder in /proc /sys /dev "$1" "$2"; do mount --rbind "$folder" "$0$folder"; done
    shift 2
    exec chroot "$0" "$@"' "$tree" "$kit" "$cache")
}

# Upstream's archives hold the programs, the libraries and the variants in one folder. This is Debian's build, laid
# out so in the folder that is named.
flat_release() {
  local libraries file
  debian_root
  libraries=$tree/usr/lib/x86_64-linux-gnu
  mkdir -p "$tree$1"
  cp --no-dereference "$tree/usr/bin/llama-completion" "$libraries"/{libggml*,libllama*,llama/*,ggml/backends*/*} "$tree$1"
  rm -r "${libraries:?}"/{libggml*,libllama*,llama,ggml}
  for file in "$tree$1"/*; do
    # shellcheck disable=SC2016 # The word is the linker's.
    [[ -L $file ]] || patchelf --set-rpath '$ORIGIN' "$file"
  done
}
