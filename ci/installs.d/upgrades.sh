# shellcheck shell=bash disable=SC2034,SC2154 # ci/installs and installs.sh set the variables.
# The checks of what happens to a switch later: damage, copies, upgrades and uninstalling.

# states [TARGET...]: each row of `status`, as its state and its folder.
states() {
  fat status --json "$@" | python3 -c '
import json, sys
for row in json.load(sys.stdin)["programs"]:
    print(row["state"], row["folder"])'
}

# is STATE TARGET
is() {
  [[ $(states "$2" | cut -d ' ' -f 1) == "$1" ]] || fail "$2 is not $1: $(states "$2")"
}

# knows_paris COMMAND...: the command is a llama-completion, and ours computes in it.
knows_paris() {
  "$@" -m "$model" -no-cnv -p 'The capital of France is' -n 4 -c 256 --temp 0 >"$scratch/text" 2>&1
  grep Paris "$scratch/text"
  grep -q GGML_FAT "$scratch/text" || fail "ours did not compute in $*"
}

# Each file that `use` wrote is deleted or cut short, before each command.
check_damage() {
  local library file harm command count=0
  conda_llama
  library=$(readlink -f "$tree/lib/libggml-cpu.so")
  state >"$scratch/state"
  for file in "$library" "$tree/lib/.ggml-fat" "$tree/lib/.ggml-fat/journal.json"; do
    for harm in delete cut; do
      for command in undo use; do
        fat use "$tree/bin/llama-cli"
        if [[ $harm == delete ]]; then rm -r "$file"; elif [[ -f $file ]]; then truncate --size=100 "$file"; fi
        [[ $command == undo ]] || fat use "$tree/bin/llama-cli"
        fat use "$tree/bin/llama-cli" --undo | grep '^restored'
        cmp "$library" "$cache/installs/conda/lib/${library##*/}"
        count=$((count + 1))
      done
    done
  done
  is_as_it_was
  echo "summary: the original came back $count times"
}

# A copy leaves the dot files behind.
check_copy() {
  conda_llama
  fat use "$tree"
  mkdir -p "$scratch"/copy/{bin,lib}
  cp -al "$tree"/bin/* "$scratch/copy/bin"
  cp -al "$tree"/lib/* "$scratch/copy/lib"
  tree=$scratch/copy
  knows_paris "$tree/bin/llama-completion"
  refused 'has no original' fat use "$tree" --undo
  fat use "$tree"
  refused 'has no original' fat use "$tree" --undo
  knows_paris "$tree/bin/llama-completion"
  echo "summary: it runs, and --undo leaves it alone"
}

# What the release in EARLIER switched is undone, or upgraded and then undone.
check_earlier() {
  local make command
  [[ -n ${EARLIER:-} ]] || { echo "summary: NOT RUN: EARLIER names no folder" && return; }
  for make in conda_llama node_project; do
    rm -rf "$scratch/tree"
    "$make"
    state >"$scratch/state"
    for command in undo use; do
      GGML_FAT_PREBUILT=$EARLIER "$EARLIER/ggml-fat" use "$tree"
      is switched "$tree"
      if [[ $command == use ]]; then
        fat use "$tree" | grep '^updated'
        [[ -z $(find "$tree" -path '*/.ggml-fat/variants') ]] || fail "the variants are still there"
      fi
      fat use "$tree" --undo
      is_as_it_was
    done
  done
  echo "summary: a linked and a loading ggml"
}

# time_hook COMMAND...: the command prints the microseconds that a hook took.
time_hook() {
  echo "summary: the hook takes $(for _ in {1..9}; do "$@"; done | sort -n | sed -n 1p) us;"
}

check_conda_reinstall() {
  local hook
  tree=$scratch/tree
  from_conda llama.cpp
  fat use "$tree" | tee "$scratch/said"
  hook=$(echo "$tree"/etc/conda/activate.d/ggml-fat-*.sh)
  grep -F "$hook" "$scratch/said"
  grep '^BLAS: *turned off' "$scratch/said"
  fat use "$tree" | grep 'Nothing was left to do'
  # shellcheck disable=SC2016 # The inner shell expands these.
  CONDA_PREFIX=$tree time_hook bash -c 'start=${EPOCHREALTIME/./}; . "$0"; echo $((${EPOCHREALTIME/./} - start))' "$hook"
  micromamba install --quiet --yes --prefix "$tree" --override-channels --channel conda-forge --force-reinstall 'llama.cpp=*=cpu*'
  is undone "$tree"
  fat probe "$tree" | grep -A 1 'undone by an upgrade' | grep "ggml-fat use $tree"
  knows_paris micromamba run --prefix "$tree" llama-completion
  is switched "$tree"

  micromamba remove --quiet --yes --prefix "$tree" --force llama.cpp
  is uninstalled "$tree"
  fat use "$tree" --undo
  [[ -z $(find "$tree" -name '*ggml-fat*') ]] || fail "files of ours were left"
  echo "summary: ours computes after a reinstall, and nothing is left after a removal"
}

check_pip_reinstall() {
  local features='import _pywhispercpp as whisper; print(whisper.whisper_print_system_info())' hook
  tree=$scratch/tree
  from_pypi pywhispercpp
  fat use "$tree"
  hook=$(echo "$tree"/lib/*/site-packages/ggml-fat-*.pth)
  time_hook "$tree/bin/python" -c 'import os, site, sys, time
start = time.perf_counter()
site.addpackage(*os.path.split(sys.argv[1]), set())
print(int(1e6 * (time.perf_counter() - start)))' "$hook"
  "$tree/bin/pip" install --quiet --disable-pip-version-check --force-reinstall --no-deps pywhispercpp
  is undone "$tree"
  "$tree/bin/python" -c "$features" | grep GGML_FAT
  # Python also starts while the package is away.
  "$tree/bin/pip" uninstall --quiet --yes pywhispercpp
  is uninstalled "$tree"
  "$tree/bin/pip" install --quiet --disable-pip-version-check pywhispercpp
  "$tree/bin/python" -c "$features" | grep GGML_FAT
  fat use "$tree" --undo
  "$tree/bin/python" -c "$features" | grep -v GGML_FAT
  [[ -z $(find "$tree" "$XDG_STATE_HOME" -name '*ggml-fat*') ]] || fail "files of ours were left"
  echo "summary: ours computes after a reinstall"
}

# ollama's installer deletes its folder of libraries. No systemd runs here, so the drop-in's command is run as it would.
check_service() {
  local units=$XDG_CONFIG_HOME/systemd/user words
  environment ollama from_conda ollama 0.24
  copy_of "$tree"
  mkdir -p "$units"
  printf '[Service]\nExecStart=%s serve\n' "$tree/bin/ollama" >"$units/ollama.service"
  fat use "$tree/bin/ollama" | grep 'before ollama.service starts'
  rm -r "$tree/lib/ollama"
  cp -al "$cache/installs/ollama/lib/ollama" "$tree/lib"
  is undone "$tree/bin/ollama"
  mapfile -t words < <(sed -n 's/^ExecStartPre="-/"/p' "$units"/ollama.service.d/*.conf | xargs -n 1)
  "${words[@]}"
  is switched "$tree/bin/ollama"
  time_hook python3 -c 'import subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(int(1e6 * (time.perf_counter() - start)))' "${words[@]}"
  fat use "$tree/bin/ollama" --undo
  [[ $(ls "$units") == ollama.service ]] || fail "the drop-in was left"
  echo "summary: the drop-in switches it again"
}

# Five installs lie in the usual places of a home of their own.
check_status() {
  local home=$scratch/home place
  mkdir -p "$home"/{miniforge3/envs,.virtualenvs,.npm-global/lib,.local/bin,apps}
  conda_llama
  mv "$tree" "$home/miniforge3/envs/llama"
  environment whisper from_conda whisper.cpp '*' 'h*'
  cp -al "$tree" "$home/miniforge3/envs/whisper"
  environment pywhispercpp from_pypi pywhispercpp
  cp -al "$tree" "$home/.virtualenvs/speech"
  node_project
  mv "$tree/node_modules" "$home/.npm-global/lib"
  environment ollama from_conda ollama 0.24
  cp -al "$tree" "$home/apps/ollama"
  ln -s "$home/apps/ollama/bin/ollama" "$home/.local/bin"
  tree=$home enter=(env -u CONDA_PREFIX -u MAMBA_ROOT_PREFIX -u VIRTUAL_ENV "HOME=$home" "PATH=$home/.local/bin")
  # `use --all` would switch the machine's own programs too.
  if states | grep -v " $home/"; then echo "summary: NOT RUN: this machine has a ggml in a usual place" && return; fi
  state >"$scratch/state"
  all_are() { [[ $(states | grep -c "^$1 ") == "$2" ]] || fail "$2 are not $1: $(states)"; }
  SECONDS=0
  all_are own 5
  echo "summary: five installs in $SECONDS s"
  fat use --all
  all_are switched 5
  fat use --all | grep 'Nothing was left to do'

  place=$home/miniforge3/envs/whisper/lib
  cp --remove-destination "$(readlink -f "$cache/installs/whisper/lib/libggml-cpu.so")" "$(readlink -f "$place/libggml-cpu.so")"
  all_are undone 1
  fat status | grep 'undone by an upgrade'
  fat use --all
  all_are switched 5
  fat use --all --undo
  all_are own 5
  is_as_it_was
}
