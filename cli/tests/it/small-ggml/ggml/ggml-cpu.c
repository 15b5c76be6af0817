/* In upstream's place: it names its source file, uses whatever the compiler was told to, and is easy to tell from ours. */
const char *source = __FILE__;

void ggml_cpu_fp16_to_fp32(const unsigned short *from, float *to, long count) {
    for (long i = 0; i < count; i++) to[i] = from[i] * 0.5f;
}

const void *ggml_fat_api(unsigned version) {
    static const char *table[] = {0, "upstream"};
    return table;
}
