# shellcheck shell=bash disable=SC2154 # ci/hosts sets the variables.
# Gets the hosts and the models into the cache, and starts programs inside a host.

# cached NAME COMMAND...: unless the cache has NAME, has COMMAND write it at the path given as its last argument.
cached() {
  local target=$cache/$1
  [[ ! -e $target ]] || return 0
  mkdir -p "$cache"
  (
    flock 9
    [[ ! -e $target ]] || exit 0
    echo "ci/hosts: making $target" >&2
    rm -rf "$target.part"
    "${@:2}" "$target.part" >&2
    mv "$target.part" "$target"
  ) 9>"$target.lock"
}

# Unpacks a host's packages with all that they depend on, down to its own C library.
fetch_debian() {
  local tree=$2 state=$2/apt mirror suites packages
  case $1 in
    llama) suites=(forky) packages=(llama.cpp-{tools,tools-extra,tests} whisper.cpp-tools libggml-dev) ;;
    llama-arm64) suites=(forky) packages=(llama.cpp-{tools,tests} libggml-dev) ;;
    rpc) suites=(forky) packages=(libggml0-backend-rpc) ;;
    ggml1) suites=(trixie-backports trixie) packages=(libggml1 libggml-dev) ;;
    # Trixie's kernel does not boot in Bochs.
    bochs) suites=(trixie bookworm) packages=(bochs{,-term,bios} vgabios busybox-static isolinux syslinux-common
      linux-image-cloud-amd64/bookworm) ;;
  esac
  # shellcheck disable=SC2016 # The field is apt's.
  mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed -n '\|/debian/$|h;${x;p}')}
  [[ -n $mirror ]] || die "this system's apt has no Debian mirror; set DEBIAN_MIRROR"
  mkdir -p "$state"/{lists,archives}/partial "$state/none"
  : >"$state/status"
  printf 'Types: deb\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: %s\n' "$mirror" "${suites[*]}" \
    "${DEBIAN_KEYRING:-/usr/share/keyrings/debian-archive-keyring.gpg}" >"$state/host.sources"
  cat >"$state/apt.conf" <<CONF
Dir::State "$state"; Dir::State::Lists "$state/lists"; Dir::State::status "$state/status"; Dir::Cache "$state";
Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "$state"; Dir::Etc::PreferencesParts "$state/none";
APT::Sandbox::User "$(id -un)"; APT::Install-Recommends "false"; Acquire::Retries "3"; Acquire::Languages "none";
CONF
  [[ $1 != *-arm64 ]] || echo 'APT::Architecture "arm64"; APT::Architectures "arm64";' >>"$state/apt.conf"
  apt-get -qq -c "$state/apt.conf" --error-on=any update
  apt-get -qq -c "$state/apt.conf" -t "${suites[0]}" install --download-only "${packages[@]}"
  printf '%s\0' "$state"/archives/*.deb | xargs -0 -I '{}' dpkg-deb --extract '{}' "$tree"
  rm -rf "$state"
}

fetch_node() {
  mkdir -p "$1"
  # The optional packages are builds for other systems and for GPUs.
  npm install --prefix "$1" --silent --ignore-scripts --omit=optional node-llama-cpp
  local version
  version=$(node -p 'require(process.argv[1]).version' "$1/node_modules/node-llama-cpp/package.json")
  npm install --prefix "$1/cpu" --silent --ignore-scripts "@node-llama-cpp/linux-x64@$version"
}

make_environment() {
  python3 -m pip install --quiet --disable-pip-version-check --no-compile --target "$1" gguf huggingface_hub numpy
}

convert() {
  cached python make_environment
  PYTHONPATH=$cache/python python3 "$here/models.py" "$@"
}

quantize() {
  local host=llama
  in_host "$(upstream_variants)" llama-quantize "$cache/smollm2-F16.gguf" "$2" "$1" >"$2.log" 2>&1 ||
    die "llama-quantize failed: $(tail -n 3 "$2.log")"
  rm "$2.log"
}

# Prints the path of SmolLM2 in a type.
smollm2() {
  cached llama fetch_debian llama
  cached smollm2-F16.gguf convert smollm2
  cached "smollm2-$1.gguf" quantize "$1"
  echo "$cache/smollm2-$1.gguf"
}

# The functions below are about "$host": llama, ggml1, node or other.

host_libraries() {
  case $host in
    other) echo "$other" ;;
    node) echo "$cache/node/cpu/node_modules/@node-llama-cpp/linux-x64/bins/linux-x64" ;;
    *) echo "$cache/$host/usr/lib/x86_64-linux-gnu" ;;
  esac
}

upstream_variants() {
  if [[ $host == other ]]; then echo "$other"; else echo "$(host_libraries)"/ggml/backends*; fi
}

# in_host DIR PROGRAM [ARG...]: runs one of the host's programs, or python3, with DIR's variants.
# ggml looks for them in the working directory, so paths among the arguments must be absolute.
in_host() {
  local libraries program
  libraries=$(host_libraries)
  if [[ $2 == python3 ]]; then
    program=$(python3 -c 'import sys; print(sys.executable)')
  elif [[ $host == other ]]; then
    program=$other/$2
  else
    program=$(find "$cache/$host"/usr/{bin,libexec} -type f -name "$2" 2>/dev/null | sort | tail -n 1) || true
    [[ -n $program ]] || die "Debian's $host has no program named $2"
  fi
  if [[ $host == other ]]; then
    (cd "$1" && LD_LIBRARY_PATH=$other "$program" "${@:3}")
  else
    (cd "$1" && "${wrapper[@]}" "$libraries/ld-linux-x86-64.so.2" \
      --library-path "$libraries:$libraries/llama:$libraries/pulseaudio" "$program" "${@:3}")
  fi
}

ggml_version() {
  local host=$1 wrapper=()
  local ask='import ctypes, glob, sys
version = ctypes.CDLL(glob.glob(sys.argv[1] + "/libggml-base.so*")[0]).ggml_version
version.restype = ctypes.c_char_p
print(version().decode())'
  if [[ $host == node ]]; then
    python3 -c "$ask" "$(host_libraries)"
  else
    in_host / python3 -c "$ask" "$(host_libraries)"
  fi
}

# Whether a host is newer than the newest of its major version that docs/hosts.md lists.
is_drift() {
  local major minor newest=([0]=29 [1]=1)
  IFS=.- read -r major minor _ < <(ggml_version "$1") || return 1
  ((minor > ${newest[major]:--1}))
}
