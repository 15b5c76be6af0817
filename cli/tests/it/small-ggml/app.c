/* Prints the tier that computes, and a number that it has converted. */
#include <stdio.h>

const char *const *ggml_fat_api(unsigned version);
void ggml_cpu_fp16_to_fp32(const unsigned short *from, float *to, long count);

int main(void) {
    const char *const *table = ggml_fat_api(1);
    if (!table) return 1;
    unsigned short halves[40] = {[39] = 0x4100};
    float values[40];
    ggml_cpu_fp16_to_fp32(halves, values, 40);
    printf("%s converts %g\n", table[1], values[39]);
    return 0;
}
