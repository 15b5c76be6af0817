# shellcheck shell=bash disable=SC2034,SC2154 # ci/hosts sets the variables, and reads the lists.
# The host checks. Each runs under "set -e" with "$host" set, and sums up in lines that start with "result: ".

quick_checks=(llama:{text,single,refusals,duties,weights,surroundings,skipped_archs,plans,core_ops} ggml1:{duties,weights,diffusion,core_ops,two_ggmls,versions})
full_checks=(
  llama:{text,single,text_types,refusals,duties,weights,missing,whisper,optimiser,thread_safety,one_cpu}
  llama:{surroundings,plans,rpc,archs,archs_alone,skipped_archs,all_ops}
  ggml1:{duties,weights,diffusion,two_ggmls,versions,missing,all_ops}
  node:node
)
other_checks=(other:{duties,weights,diffusion,missing,model_ops})

# One of each way to name an operator: plain, unary and GLU. Products and attention are thinned out below.
core_operators=ADD_ID,RMS_NORM,SCALE,SILU,SWIGLU
# What language, speech and diffusion models use besides.
model_operators=$core_operators,ADD,SUB,MUL,DIV,CPY,DUP,SET_ROWS,ROPE,SOFT_MAX,CONCAT,REPEAT,CLAMP,SQR,SQRT,SIN,COS
model_operators+=,GET_ROWS,NORM,GELU,CONT,ARGMAX,SUM_ROWS,GROUP_NORM,UPSCALE,PAD
model_operators+=,GEGLU,GELU_ERF,GELU_QUICK,RELU,TANH,SIGMOID,EXP,NEG,LEAKY_RELU,SWIGLU_OAI,L2_NORM,MEAN,ARGSORT,TOP_K
model_operators+=,DIAG_MASK_INF,SSM_CONV,SSM_SCAN,GATED_DELTA_NET,RWKV_WKV6,RWKV_WKV7,IM2COL,CONV_2D_DW,POOL_1D,POOL_2D
model_operators+=,CONV_TRANSPOSE_1D,PAD_REFLECT_1D,TIMESTEP_EMBEDDING,ARANGE,ROLL
# Leaves out the cases with a size of 1000 or more. They take most of the time, and no host reads them differently.
small='^(?!.*([\[,]|\b[mnrk]=)[0-9]{4})'

fail() {
  echo "$*"
  return 1
}

# Runs a program on our variants alone.
ours() {
  in_host "$variants" "$@"
}

# Runs a program with upstream's CPU backend as the first device, and ours as a second one named TESTED.
# Upstream's is held to an AVX2 build or older: the reference should not vary with the machine. It gets one
# thread, since its barriers spin, which on a shared machine makes it many times slower.
beside_upstream() {
  local reference=$scratch/upstream-$host
  if [[ $host == other ]]; then
    reference=$other
  elif [[ ! -d $reference ]]; then
    mkdir "$reference"
    ln -s "$(upstream_variants)"/libggml-cpu-{x64,haswell}.so "$reference"
  fi
  OMP_THREAD_LIMIT=1 GGML_FAT_DEVICE_NAME=TESTED GGML_BACKEND_PATH=$library in_host "$reference" "$@"
}

complete() {
  ours llama-completion -m "$(smollm2 "$1")" -no-cnv -p "The capital of France is" -n 8 -c 256 --temp 0 "${@:2}"
}

says_paris() {
  complete "$1" >"$scratch/text" 2>"$scratch/errors" || fail "$(tail "$scratch/errors")"
  grep -q GGML_FAT "$scratch/errors" || fail "another CPU backend ran"
  grep -q Paris "$scratch/text" || fail "$1 wrote: $(<"$scratch/text")"
  echo "result: Paris in $1"
}

check_text() {
  says_paris Q4_K_M
}

# The library of every tier, alone in its folder.
check_single() {
  local variants=$scratch/single
  mkdir "$variants"
  cp "${library%/*}/libggml-fat-stand-in.so" "$variants/libggml-cpu.so"
  says_paris Q4_K_M
}

check_text_types() {
  says_paris F16
  says_paris Q8_0
}

check_refusals() {
  if GGML_CPU_VARIANT=hasswell complete Q4_K_M >"$scratch/text" 2>&1; then fail "a mistyped tier was accepted"; fi
  [[ $(grep -c 'names "hasswell".*haswell' "$scratch/text") == 1 ]] || fail "$(<"$scratch/text")"
  local variants=$scratch/mixed
  mkdir "$variants"
  cp "${library%/*}/libggml-cpu-x64.so" "$(upstream_variants)/libggml-cpu-sse42.so" "$variants"
  GGML_CPU_VARIANT=x64 ours llama-bench --list-devices >"$scratch/text" 2>&1
  [[ $(grep -c 'remove libggml-cpu-sse42.so' "$scratch/text") == 1 ]] || fail "$(<"$scratch/text")"
  echo "result: a typo and a mixed folder get one line each"
}

check_versions() {
  local version outcome words
  while IFS=: read -r version outcome words; do
    ours python3 "$here/other_version.py" "$(host_libraries)" "$library" "$version" >"$scratch/text" 2>&1
    grep -q "$outcome" "$scratch/text" || fail "$(<"$scratch/text")"
    [[ $(grep -c "^ggml-fat: .*$version.*$words" "$scratch/text") == 1 ]] || fail "$(<"$scratch/text")"
  done <<'CASES'
0.9.3:score 0 backend False:the oldest
9.0.0:score 0 backend False:use a newer ggml-fat
1.99:score [1-9][0-9]* backend True:is newer than
CASES
  echo "result: older and 9.0 refused, 1.99 served with a warning"
}

upstream_library() {
  local file
  for file in "$(upstream_variants)"/libggml-cpu{-haswell,}.so; do
    if [[ -f $file ]]; then echo "$file" && return; fi
  done
}

check_duties() {
  ours python3 "$here/duties.py" "$(host_libraries)" "$library"
}

check_weights() {
  ours python3 "$here/weights.py" "$(host_libraries)" "$library"
}

check_surroundings() {
  ours python3 "$here/surroundings.py" "$(host_libraries)" "$library"
}

check_skipped_archs() {
  OMP_THREAD_LIMIT=1 ours python3 "$here/skipped_archs.py" "$(host_libraries)" "$library" "$(upstream_library)"
}

# Past 100 cached tokens attention is shared too, so a layer waits as often as it ever will.
check_plans() {
  GGML_FAT_PLAN=$scratch/plans ours llama-bench -m "$(smollm2 Q4_K_M)" -fa 1 -t 2 -p 0 -d 250 -n 12 -r 1
  python3 "$here/plans.py" "$scratch/plans"
}

check_diffusion() {
  OMP_THREAD_LIMIT=1 ours python3 "$here/diffusion.py" "$(host_libraries)" "$library" "$(upstream_library)"
}

# The 0.x host has the newer C library, which runs both.
check_two_ggmls() {
  local second host=$host
  second=$(host_libraries)
  host=llama
  ours python3 "$here/two_ggmls.py" "$(host_libraries)" "$second" "$library"
}

# backend_ops LABEL [ARG...]: upstream's operator tests, which also report success when nothing ran.
backend_ops() {
  local status=0
  beside_upstream test-backend-ops -b TESTED "${@:2}" >"$scratch/ops" 2>&1 || status=$?
  grep -a 'FAIL\|ggml-fat' "$scratch/ops" || true
  ((status == 0)) || fail "test-backend-ops exited with $status: $(tail -n 3 "$scratch/ops")"
  local count
  # Old versions count the cases that they skip as passed.
  count=$(grep -ac '^  [A-Z0-9_]*(.*OK' "$scratch/ops") || fail "no case ran"
  echo "result: $1 $count"
}

check_core_ops() {
  backend_ops operators -o "$core_operators" -p "$small"
  backend_ops products -o MUL_MAT -p 'type_b=f32,m=16,n=[19],k=256,bs=\[1,1\]'
  backend_ops attention -o FLASH_ATTN_EXT -p 'hsk=64,hsv=64,nh=4,nr23=\[1,1\],kv=113,nb=3,.*type_K=(f16|q8_0)'
}

check_model_ops() {
  backend_ops operators -o "$model_operators" -p "$small"
  backend_ops products -o MUL_MAT,MUL_MAT_ID -p "$small.*(,m=16,n=[19],|,m=512,n=1,)"
  backend_ops convolutions -o CONV_2D -p "$small.*kernel=\[3,3,"
  backend_ops attention -o FLASH_ATTN_EXT -p 'hsk=(40|128),.*nr23=\[[14],1\],kv=(113|512),nb=(3|35),.*prec=f32,type_K(V)?=(f16|q8_0)'
}

check_all_ops() {
  # The SUM of ggml 0.x ignores the stride within a row, so there it is no reference for a transposed tensor.
  local cases=.
  [[ $host != llama ]] || cases='^(?!type=f32,ne=\[33,256,1,1\],permute=\[1,0,2,3\]$)'
  backend_ops operators -j "$(nproc)" -p "$cases"
}

supported_cases() {
  beside_upstream test-backend-ops support --output csv -b "$1" 2>/dev/null |
    sed -n 's/^"[^"]*",\(.*\),"support","1",.*/\1/p' | sort -u
}

# test-backend-ops skips a case that a backend declines, so declining must be a failure of its own.
check_missing() {
  supported_cases CPU >"$scratch/upstream"
  supported_cases TESTED >"$scratch/ours"
  [[ -s $scratch/upstream ]] || fail "upstream supports no case"
  comm -23 "$scratch/upstream" "$scratch/ours" | sort >"$scratch/missing"
  sort -t , -k 1,1 -u "$scratch/missing"
  echo "result: $(wc -l <"$scratch/missing") of $(wc -l <"$scratch/upstream") cases missing"
  [[ ! -s $scratch/missing ]]
}

architectures() {
  local status=0 count
  "$1" test-llama-archs --seed 1 >"$scratch/archs" 2>&1 || status=$?
  grep -a 'FAIL\|ggml-fat' "$scratch/archs" || true
  ((status == 0)) || fail "test-llama-archs exited with $status: $(tail -n 5 "$scratch/archs")"
  count=$(grep -ac '^|.*OK' "$scratch/archs") || fail "no architecture ran"
  echo "result: $count rows passed"
}

check_archs() {
  architectures beside_upstream
}

check_archs_alone() {
  architectures ours
}

optimiser_counts() {
  OMP_THREAD_LIMIT=1 in_host "$1" test-opt >"$scratch/opt" 2>&1 || fail "$(tail "$scratch/opt")" >&2
  grep -aoE '[0-9]+/[0-9]+ tests passed' "$scratch/opt" | cut -d ' ' -f 1 | paste -sd ' '
}

# test-opt also exits with 0 when it skips a backend.
check_optimiser() {
  local expected found
  expected=$(optimiser_counts "$(upstream_variants)")
  found=$(optimiser_counts "$variants")
  echo "result: $found"
  [[ $found == "$expected" ]] || fail "upstream has $expected"
}

check_thread_safety() {
  ours test-thread-safety -m "$(smollm2 Q4_K_M)" -p "The meaning of life is" -n 16 -c 256 -np 4 -t 1
}

check_whisper() {
  espeak-ng -s 140 -w "$scratch/spoken.wav" "The weather is very nice today, and I would like to go for a walk."
  sox "$scratch/spoken.wav" -D -r 16000 -c 1 -b 16 "$scratch/speech.wav"
  local expected found arguments=(whisper-cli -m "$cache/whisper-tiny.bin" -f "$scratch/speech.wav" -nt -t "$(nproc)")
  expected=$(OMP_THREAD_LIMIT=1 in_host "$(upstream_variants)" "${arguments[@]}" | tr -d '\n')
  found=$(ours "${arguments[@]}" | tr -d '\n')
  echo "result: \"${found# }\""
  [[ $expected == *"nice today"* && $found == "$expected" ]] || fail "upstream heard:$expected"
}

# Asking for more threads than the affinity allows must not start them: the limit is what keeps the speed.
check_one_cpu() {
  local wrapper=(taskset -c "$(python3 -c 'import os; print(min(os.sched_getaffinity(0)))')")
  ours python3 "$here/duties.py" "$(host_libraries)" "$library" Duties.test_workers_are_capped_and_end_with_the_backend
  says_paris Q4_K_M
}

# Two servers on this machine each hold half of the layers.
check_rpc() {
  local variants=$scratch/rpc port ports expected found libraries=$cache/rpc/usr/lib/x86_64-linux-gnu servers=()
  mkdir "$variants"
  ln -s "$library" "$libraries"/ggml/backends*/libggml-rpc.so "$variants"
  expected=$(complete Q4_K_M)
  ports=$(python3 -c 'import socket; print(*[s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in "ab"]])')
  # shellcheck disable=SC2064 # The variable is gone by then.
  trap "cat '$variants'/*.pid | xargs -r kill" EXIT
  for port in $ports; do
    # shellcheck disable=SC2016 # The inner shell expands these.
    local wrapper=(sh -c 'echo $$ >"$0" && exec "$@"' "$variants/$port.pid")
    GGML_FAT_PLAN=$variants/$port.plans ours ggml-rpc-server -H 127.0.0.1 -p "$port" -t 1 >"$variants/$port.log" 2>&1 &
    await_listener "$port" "$variants/$port.pid" || fail "no server started: $(<"$variants/$port.log")"
    servers+=("127.0.0.1:$port")
  done
  wrapper=()
  found=$(complete Q4_K_M --rpc "${servers[0]},${servers[1]}" -ngl 99)
  [[ $found == *Paris* && $found == "$expected" ]] || fail "through RPC: $found; alone: $expected"
  for port in $ports; do
    grep -q 'products: MUL_MAT' "$variants/$port.plans" || fail "our variant computed nothing on port $port"
  done
  echo "result: the same text from two servers"
}

# await_listener PORT PID_FILE: waits until that process listens on the port.
await_listener() {
  local inode
  for _ in {1..300}; do
    inode=$(awk -v port="$(printf ':%04X$' "$1")" '$2 ~ port && $4 == "0A" { print $10 }' /proc/net/tcp)
    if [[ -n $inode && -s $2 && -n $(find "/proc/$(<"$2")/fd" -lname "socket:\[$inode\]") ]]; then return 0; fi
    sleep 0.1
  done
  return 1
}

check_node() {
  local packages=$scratch/node/node_modules binaries
  mkdir "$scratch/node"
  cp -r "$cache/node/node_modules" "$packages"
  cp -r "$cache/node/cpu/node_modules/@node-llama-cpp" "$packages"
  binaries=$packages/@node-llama-cpp/linux-x64/bins/linux-x64
  rm "$binaries"/libggml-cpu-*.so
  cp "$variants"/libggml-cpu-*.so "$binaries"
  cp "$here/generate.mjs" "$scratch/node"
  node "$scratch/node/generate.mjs" "$(smollm2 Q8_0)" | tee "$scratch/text"
  grep -q GGML_FAT "$scratch/text" || fail "another CPU backend ran"
  grep -q Paris "$scratch/text"
  echo "result: Paris"
}
