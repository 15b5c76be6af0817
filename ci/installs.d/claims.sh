# shellcheck shell=bash disable=SC2154 # ci/installs and installs.sh set the variables.
# The checks that what the commands say is so: in odd layouts, on a busy machine, and beside a GPU.

# Debian's ggml has lost the folder of backends that is compiled into it, and they lie where it does not look.
check_out_of_reach() {
  debian_root
  mkdir -p "$tree/usr/libexec"
  mv "$tree"/usr/lib/*/ggml/backends*/* "$tree/usr/libexec"
  rm -r "$tree"/usr/lib/*/ggml
  refused 'finds no CPU backend' sh -c '"$@" >&2' sh "${enter[@]}" "$kit/ggml-fat" probe llama-completion
  knows_paris fat run -- llama-completion
  fat use llama-completion
  knows_paris "${enter[@]}" llama-completion
  echo "summary: probe says so, and run and use give it ours"
}

# A script starts Debian's program on Debian's C library, in this machine's root.
check_own_linker() {
  local libraries
  copy_of "$cache/llama"
  libraries=$(echo "$tree"/usr/lib/*-linux-gnu)
  mv "$libraries"/{ggml/backends*,llama}/* "$libraries"
  mv "$libraries" "$tree/lib"
  mv "$tree/usr/bin/llama-completion" "$tree"
  rm -r "${tree:?}/usr"
  # shellcheck disable=SC2016 # The script expands these.
  printf '%s\n' '#!/bin/sh' 'cd /' 'exec "${0%/*}"/lib/ld-linux-*.so.* --library-path "${0%/*}"/lib "${0%/*}"/llama-completion "$@"' >"$tree/start"
  chmod +x "$tree/start"
  whole_cycle "$tree" "$model" Paris "$tree/start" -m "$model" "${completion[@]}"
}

check_run_limits() {
  conda_llama
  conda jemalloc libjemalloc
  knows_paris env LD_PRELOAD="$tools/jemalloc/lib/libjemalloc.so.2" "$kit/ggml-fat" run -- "$tree/bin/llama-completion"
  knows_paris fat run -- env LD_PRELOAD="$tools/jemalloc/lib/libjemalloc.so.2" "$tree/bin/llama-completion"
  # The root of one namespace gives the capability, and an ordinary user of the next runs the program.
  cp "$tree/bin/llama-completion" "$tree/bin/locked"
  unshare --map-root-user setcap cap_ipc_lock+ep "$tree/bin/locked"
  refused 'has file capabilities' unshare --map-user=1000 "$kit/ggml-fat" run -- "$tree/bin/locked" --version
  echo "summary: ours computes with jemalloc, and capabilities are refused by name"
}

# figure PYTHON ARG...: runs bench, and fails unless the expression holds for its JSON, which is "it".
figure() {
  fat bench "${@:2}" --rounds 1 --json | python3 -c "import json, sys; it = json.load(sys.stdin); print(it); assert $1"
}

check_bench() {
  local spinners=()
  conda_llama
  "$tree/bin/llama-quantize" --override-kv llama.pooling_type=int:1 "$model" "$scratch/embeds.gguf" COPY
  figure 'it["cosine"] > 0.99 and it["after"]["generation"] is None and it["after"]["perplexity"] is None' \
    "$tree" -m "$scratch/embeds.gguf" --quick -np 2
  # The text comes round again, so a model that has really read it knows what follows.
  figure 'it["after"]["perplexity"] < 2 and (it["busy"] or len(it["trials"]) == 3 and "-fa" in it["flags"])' \
    "$tree" -m "$model" --depth 256 --parallel 2
  for _ in $(seq "$(nproc)"); do
    timeout 200 sh -c 'while :; do :; done' &
    spinners+=($!)
  done
  # shellcheck disable=SC2064 # The variable is local.
  trap "kill ${spinners[*]}" EXIT
  fat bench "$tree" -m "$model" --rounds 1 | tee "$scratch/said"
  grep '^No verdict' "$scratch/said"
  echo "summary: embeddings, depth, sequences, and a busy machine"
}

# Mesa's Vulkan driver computes on the CPU, but to ggml it is a GPU.
check_gpu() {
  compgen -G '/usr/share/vulkan/icd.d/lvp*' >/dev/null || need lavapipe:mesa-vulkan-drivers
  conda_llama
  VK_DRIVER_FILES=$(echo /usr/share/vulkan/icd.d/lvp*)
  export VK_DRIVER_FILES GGML_VK_VISIBLE_DEVICES=0
  figure '"llvmpipe" in it["gpus"][0] and it["agreement"]["same"] > 24' "$tree" -m "$model" --quick -ngl 2 --n-cpu-moe 1
  figure 'it["gpus"] == []' "$tree" -m "$model" --quick --cpu-only
  echo "summary: two layers on a GPU, and none"
}

check_profile() {
  conda_llama
  fat profile --trace "$scratch/trace" -- "$tree/bin/llama-bench" -m "$model" -p 128 -n 32 -r 1 | tee "$scratch/said"
  grep '| Generation, graphs: 33 ' "$scratch/said"
  grep -E '^\| Feed-forward .*% of (memory|arithmetic)' "$scratch/said"
  python3 -c 'import json, sys; assert len(json.load(open(sys.argv[1]))["traceEvents"]) > 33 * 30' "$scratch/trace"
  refused 'computed no graph' fat profile -- true
  echo "summary: every graph was counted"
}
