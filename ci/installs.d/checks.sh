# shellcheck shell=bash disable=SC2154 # ci/installs and installs.sh set the variables.
# The checks. Each runs under "set -e", and sums up in lines that start with "summary: ".

fail() {
  echo "$*"
  return 1
}

fat() {
  "${enter[@]}" "$kit/ggml-fat" "$@"
}

# Every name under "$tree", with its kind, its mode, where it leads, and its content.
state() {
  (cd "$tree" && find . -printf '%p %y %m %l\n' | LC_ALL=C sort && find . -type f -print0 | LC_ALL=C sort -z |
    xargs -0 openssl dgst -sha256 -r)
}

is_as_it_was() {
  state | diff "$scratch/state" -
}

# A host asks each of its own variants for a score, which a profile counts against us. The work must dwarf that.
completion=(-no-cnv -p 'The capital of France is' -n 128 --ignore-eos -c 256 --temp 0)

# profile WORD COMMAND...: the command must print WORD. Prints the share of its CPU backend's time that was in ours.
profile() {
  perf record --quiet --event cpu-clock:u --freq 4000 --output "$scratch/perf" -- "${enter[@]}" "${@:2}" \
    >"$scratch/text" 2>"$scratch/errors" || fail "$(tail "$scratch/errors")" >&2
  grep -qi "$1" "$scratch/text" || fail "it wrote: $(<"$scratch/text")" >&2
  perf script --input "$scratch/perf" --fields ip,dso | awk '
    !/libggml-(cpu|blas|fat)|libmkl|libopenblas/ { next }
    { all++ }
    !($2 in is_ours) { is_ours[$2] = /-fat[-.][^\/]*$/ || !system("grep -qs ggml_fat_stand_in " substr($2, 2, length($2) - 2)) }
    is_ours[$2] { ours++; next }
    { others[$2]++ }
    END {
      for (file in others) print others[file] " of " all " samples were in " file >"/dev/stderr"
      if (all < 20) exit 1
      print int(100 * ours / all)
    }' || fail "perf saw no CPU backend at work" >&2
}

# whole_cycle TARGET MODEL WORD COMMAND...
whole_cycle() {
  local target=$1 timed=$2 share
  shift 2
  state >"$scratch/state"
  fat probe "$target" | tee "$scratch/probe"
  grep -q "the program's own backend" "$scratch/probe"
  fat use "$target" --dry-run
  share=$(profile "$1" "$kit/ggml-fat" run -- "${@:2}")
  ((share >= 98)) || fail "under run, only $share% of the time was in our library"
  echo "summary: run $share%,"
  is_as_it_was

  fat use "$target"
  fat probe "$target" | tee "$scratch/probe"
  grep -q 'computes with ggml-fat' "$scratch/probe"
  if grep '^selected' "$scratch/probe"; then fail "probe names a variant that does not compute"; fi
  share=$(profile "$@")
  ((share >= 98)) || fail "after use, only $share% of the time was in our library"
  echo "summary: use $share%;"
  fat bench "$target" --model "$timed" --rounds "${ROUNDS:-1}" --quick | tee "$work/installs/$check.md"
  awk -F ' *[|] *' '/^[|] (Prompt|Encoder|Generation)/ { print "summary: " $2 " x" $5 }' "$work/installs/$check.md"
  awk '/^Both find/ { agrees = $(NF - 3) >= 0.75 * $(NF - 1) } END { exit !agrees }' "$work/installs/$check.md"

  fat use "$target" --undo
  is_as_it_was
  fat probe "$target" | tee "$scratch/probe"
  grep -q "the program's own backend" "$scratch/probe"
}

check_debian_llama() {
  debian_root
  whole_cycle llama-completion "$model" Paris llama-completion -m "$model" "${completion[@]}"
}

check_debian_whisper() {
  debian_root
  whole_cycle whisper-cli "$speech_model" 'very nice' whisper-cli -m "$speech_model" -t "$(nproc)" "$speech"{,,}
}

check_flat() {
  flat_release /opt/llama
  whole_cycle /opt/llama "$model" Paris /opt/llama/llama-completion -m "$model" "${completion[@]}"
}

check_conda() {
  conda_llama
  # The prompt is long enough for the BLAS backend to take it.
  whole_cycle "$tree" "$model" Paris "$tree/bin/llama-completion" -m "$model" -no-cnv -n 8 -c 512 --temp 0 \
    -p "$(printf 'Rome is in Italy. %.0s' {1..20})The capital of France is"
}

# ollama_cycle LINE: the server's log must have that line, which names the engine.
ollama_cycle() {
  # More threads than there are CPUs, so that our log says how many were asked for.
  local threads=$(($(nproc) + 5))
  environment ollama from_conda ollama 0.24
  copy_of "$tree"
  whole_cycle "$tree/bin/ollama" "$model" Paris "$here/ollama" "$tree/bin/ollama" "$model" "$threads"
  grep "$1" "$scratch/errors"
  grep "ggml-fat: $threads threads asked for" "$scratch/errors" || fail "the number of threads did not reach us"
}

# Before 0.30, ollama has a fork of ggml, and two engines: llama.cpp and its own.
check_ollama() {
  OLLAMA_NEW_ENGINE=0 ollama_cycle 'starting go runner'
}

check_ollama_engine() {
  OLLAMA_NEW_ENGINE=1 ollama_cycle 'runner --ollama-engine --model'
  grep "in ollama's own engine" "$work/installs/$check.md"
}

# Inside its ggml, ours agree with its own backend on the two operators that it changed. It has no ROPE with an offset
# or an unrounded ramp.
check_ollama_operators() {
  environment ollama from_conda ollama 0.24
  local against=(ops --dir "$kit" -b best --ggml "$tree/lib/ollama" --reference "$tree/lib/ollama" --require-support)
  fat "${against[@]}" -o ROPE,ROPE_BACK -p 'mode=\d+,n_ctx.*section\d=\d+$' | tee "$scratch/rope"
  grep -q 'mode=40.*section3=4' "$scratch/rope"
  fat "${against[@]}" --case 'ARGSORT dst=i32:300,2 src0=i32:300,2' --case 'ARGSORT dst=i32:77 src0=i32:77 params=1'
  echo "summary: ROPE, $(grep -o '[0-9]*/[0-9]* tests passed' "$scratch/rope"); ARGSORT of integers"
}

# The layout that ollama has from 0.30: a launcher in bin, and llama.cpp in lib/ollama.
check_launcher() {
  flat_release /opt/lib/launcher
  mkdir "$tree/opt/bin"
  cc -o "$tree/opt/bin/launcher" -include unistd.h -x c - \
    <<<'int main(int n, char **words) { return execv("/opt/lib/launcher/llama-completion", words); }'
  whole_cycle /opt/bin/launcher "$model" Paris /opt/bin/launcher -m "$model" "${completion[@]}"
}

check_pywhispercpp() {
  environment pywhispercpp from_pypi pywhispercpp
  copy_of "$tree"
  whole_cycle "$tree/bin/python" "$speech_model" 'very nice' "$tree/bin/python" -c '
import sys, pywhispercpp.model
print(pywhispercpp.model.Model(sys.argv[1]).transcribe(sys.argv[2]))' "$speech_model" "$speech"
}

check_llama_cpp_python() {
  environment llama-cpp-python from_pypi llama-cpp-python
  copy_of "$tree"
  whole_cycle "$tree" "$model" Paris "$tree/bin/python" -c '
import sys, llama_cpp
print(llama_cpp.Llama(sys.argv[1])("The capital of France is", max_tokens=24, temperature=0))' "$model"
}

check_node() {
  node_project
  whole_cycle "$tree" "$model" Paris node "$tree/generate.mjs" "$model" 64
}

# Two requests are answered at once, and the server outlives the undoing.
check_server() {
  local port server country requests=()
  conda_llama
  fat use "$tree/bin/llama-server"
  port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
  "$tree/bin/llama-server" -m "$model" -c 512 --parallel 2 --host 127.0.0.1 --port "$port" >"$scratch/server" 2>&1 &
  server=$!
  # shellcheck disable=SC2064 # The variable is local.
  trap "kill $server" EXIT
  curl --silent --fail --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors "http://127.0.0.1:$port/health"
  grep -q GGML_FAT "$scratch/server"
  fat use "$tree" --undo
  for country in France Italy; do
    curl --silent --fail --noproxy '*' --output "$scratch/$country" "http://127.0.0.1:$port/completion" \
      --data "{\"prompt\": \"The capital of $country is\", \"n_predict\": 32, \"temperature\": 0}" &
    requests+=($!)
  done
  wait "${requests[@]}"
  grep -q Paris "$scratch/France"
  grep -q Rome "$scratch/Italy"
  [[ $(grep -ho '"id_slot":[0-9]*' "$scratch"/{France,Italy} | sort -u | wc -l) == 2 ]] || fail "one slot answered both"
  echo "summary: both slots answered"
}

# killed_at CALL N ARG...: whether ggml-fat was killed as it made that system call for the Nth time.
killed_at() {
  local status=0
  strace --output=/dev/null --trace="$1" --inject="$1:signal=KILL:when=$2" "$kit/ggml-fat" "${@:3}" >/dev/null || status=$?
  ((status == 0 || status == 137)) || die "ggml-fat ${*:3} ended with status $status"
  ((status == 137))
}

check_kills() {
  local program call n count=0
  conda_llama
  program=$tree/bin/llama-completion
  state >"$scratch/state"
  for call in /^mkdir /^rename /^link /^unlink; do
    for ((n = 1; ; n++, count++)); do
      killed_at "$call" "$n" use "$program" || break
      fat probe "$program"
      ((n % 2 == 0)) || fat use "$program"
      fat use "$program" --undo
      [[ -z $(find "$tree/lib" -maxdepth 1 -name '.*ggml-fat') ]] || fail "a kill at $call $n left files"
    done
    for ((n = 1; ; n++, count++)); do
      killed_at "$call" "$n" use "$program" --undo || break
      fat probe "$program"
      ((n % 2 == 0)) || fat use "$program" --undo
      fat use "$program"
    done
    is_as_it_was
  done
  ((count > 10)) || fail "only $count kills struck"
  echo "summary: $count kills"
}

check_upgrade() {
  local library
  conda_llama
  library=$(readlink -f "$tree/lib/libggml-cpu.so")
  # A package manager puts a new file in the old one's place.
  cat "$library" - <<<newer >"$scratch/newer"
  chmod 755 "$scratch/newer"
  fat use "$tree"
  cp --remove-destination "$scratch/newer" "$library"
  fat use "$tree" --undo
  cmp "$scratch/newer" "$library"
  state >"$scratch/state"
  fat use "$tree"
  cp --remove-destination "$scratch/newer" "$library"
  fat use "$tree"
  fat use "$tree" --undo
  is_as_it_was
  echo "summary: the newer file stayed"
}

# refused WORDS COMMAND...
refused() {
  state >"$scratch/state"
  if "${@:2}" 2>"$scratch/errors"; then fail "it was not refused: $1"; fi
  grep "$1" "$scratch/errors" || fail "$(<"$scratch/errors")"
  is_as_it_was
}

check_refusals() {
  local manager
  conda_llama
  # shellcheck disable=SC2016 # The inner shell expands these.
  refused 'cannot be written to' unshare --map-root-user --mount \
    sh -ec 'mount --bind --read-only "$0" "$0"; exec "$@"' "$tree" "$kit/ggml-fat" use "$tree"

  mkdir -p "$scratch/dpkg/info"
  printf '%s\n' 'Package: libggml0' 'Status: install ok installed' 'Version: 1' 'Architecture: all' >"$scratch/dpkg/status"
  readlink -f "$tree/lib/libggml-cpu.so" >"$scratch/dpkg/info/libggml0.list"
  DPKG_ADMINDIR=$scratch/dpkg refused 'belongs to the package libggml0' fat use "$tree"
  mkdir "$scratch/managers"
  for manager in rpm pacman; do
    printf '#!/bin/sh\necho ggml-of-%s\n' "$manager" | install /dev/stdin "$scratch/managers/$manager"
    PATH=$scratch/managers:$PATH refused "belongs to the package ggml-of-$manager" fat use "$tree"
    rm "$scratch/managers/$manager"
  done

  cc -o "$tree/bin/insider" -x c - -L"$tree/lib" -Wl,--allow-shlib-undefined -lggml-cpu \
    <<<'void ggml_vec_dot_f32(void); int main(void) { ggml_vec_dot_f32(); }'
  refused 'calls ggml_vec_dot_f32' fat use "$tree/bin/llama-cli"

  # The variants fit this ggml, but its registry no longer loads.
  rm "$tree/bin/insider" "$tree"/lib/libggml-blas*
  refused 'was put back' fat use "$tree"
  echo "summary: a read-only folder, a package's file, an import that we lack, a failed proof"
}

# A program that calls all of ggml-cpu.h gets the same answers from the stand-in as from upstream's library.
check_interface() {
  local missing
  conda_llama
  cc -o "$scratch/program" "$here/interface.c" -I"$tree/include" -L"$tree/lib" -Wl,-rpath,"$tree/lib" \
    -Wl,--allow-shlib-undefined -lggml-cpu -lggml-base -lm
  "$scratch/program" >"$scratch/upstream"
  fat run -- "$scratch/program" | diff "$scratch/upstream" -
  fat use "$scratch/program"
  "$scratch/program" | diff "$scratch/upstream" -
  # Upstream declares ggml_threadpool_get_n_threads, and defines it nowhere.
  missing=$(sed -n 's/.*GGML_BACKEND_API.*\b\(ggml_[a-z0-9_]*\) *(.*/\1/p' "$tree/include/ggml-cpu.h" \
    "$cache/llama/usr/include/ggml-cpu.h" | grep -vx ggml_threadpool_get_n_threads | sort -u |
    comm -23 - <(nm --dynamic --defined-only --just-symbols "$kit/libggml-fat-stand-in.so" | sort))
  [[ -z $missing ]] || fail "the stand-in lacks $missing"
  echo "summary: $(wc -l <"$scratch/upstream") answers agree"
}
