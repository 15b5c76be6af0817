# Ours replace upstream's CPU variants, so llama.cpp's build need not compile those.
set(GGML_CPU OFF)
set(GGML_CPU_ALL_VARIANTS OFF)
