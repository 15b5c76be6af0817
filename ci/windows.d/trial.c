/* Loads the best variant after a trial in a child process, and prints its tier. */
#include <ggml-fat.h>
#include <stdio.h>

int main(void) {
    ggml_fat_options options = GGML_FAT_OPTIONS_INIT;
    options.flags = GGML_FAT_TRIAL | GGML_FAT_QUIET;
    ggml_fat_variant *variant = ggml_fat_load(&options);
    printf("%s %s\n", variant ? "selected:" : "refused:", variant ? ggml_fat_tier(variant) : ggml_fat_last_error());
    return !variant;
}
