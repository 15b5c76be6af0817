/* Each mistake that a C caller can make gets an error that names it. argv[1] is a folder of variants. */
#include <ggml-fat.h>
#include <stdio.h>
#include <string.h>

static int failures;

#ifdef __aarch64__
#define LOWEST "armv8.0_1"
#else
#define LOWEST "x64"
#endif

#define CHECK(condition) \
    if (!(condition)) failures++, printf("line %d: %s (%s)\n", __LINE__, #condition, ggml_fat_last_error())
#define SAYS(text) (strstr(ggml_fat_last_error(), text) != NULL)

int main(int argc, char **argv) {
    ggml_fat_options options = GGML_FAT_OPTIONS_INIT, zeroed = {0};
    CHECK(argc == 2);
    CHECK(!ggml_fat_load(&zeroed) && SAYS("GGML_FAT_OPTIONS_INIT"));
    options.dir = "/no/such/folder";
    CHECK(!ggml_fat_load(&options) && SAYS("/no/such/folder"));
    char *report = ggml_fat_probe(&options);
    CHECK(report && strstr(report, "\"selected\": null"));
    ggml_fat_string_free(report);
    options.dir = argv[1];
    options.force = "hasswell";
    CHECK(!ggml_fat_load(&options) && SAYS("hasswell") && SAYS("sandybridge"));
    options.force = LOWEST;
    options.flags = 1u << 31;
    CHECK(!ggml_fat_load(&options) && SAYS("flags"));
    options.flags = GGML_FAT_VERIFY;
    CHECK(!ggml_fat_load(&options) && SAYS("manifest"));
    options.flags = GGML_FAT_TRIAL | GGML_FAT_QUIET;
    CHECK(!ggml_fat_register(&options) && SAYS("no shared libggml"));

    ggml_fat_variant *variant = ggml_fat_load(&options);
    CHECK(variant && !strcmp(ggml_fat_tier(variant), LOWEST) && strstr(ggml_fat_path(variant), argv[1]));
    CHECK(variant && strstr(ggml_fat_report(variant), "\"selected\": \"" LOWEST "\""));
    CHECK(!ggml_fat_context_new(NULL, 1) && SAYS("variant is null"));
    ggml_fat_context *context = ggml_fat_context_new(variant, 2);
    ggml_fat_variant_free(variant); /* the context keeps it mapped */

    const uint32_t f32 = ggml_fat_type("F32"), q8_0 = ggml_fat_type("q8_0");
    float values[32] = {127, -3}, back[32];
    uint16_t block[17];
    CHECK(ggml_fat_type("q9") == UINT32_MAX && ggml_fat_row_size(q8_0, 33) == 0);
    CHECK(ggml_fat_quantize(context, q8_0, values, 32, block, 33) == GGML_FAT_INVALID && SAYS("34 bytes"));
    CHECK(ggml_fat_quantize(context, q8_0, NULL, 32, block, 34) == GGML_FAT_INVALID && SAYS("values is null"));
    CHECK(ggml_fat_quantize(NULL, q8_0, values, 32, block, 34) == GGML_FAT_INVALID);
    CHECK(ggml_fat_quantize(context, 999, values, 32, block, 34) == GGML_FAT_UNSUPPORTED);
    CHECK(ggml_fat_quantize(context, q8_0, values, 32, block, 34) == GGML_FAT_OK);
    CHECK(ggml_fat_dequantize(context, q8_0, block, 34, back, 32) == GGML_FAT_OK && back[0] == 127 && back[1] == -3);

    ggml_fat_tensor input, output;
    const ggml_fat_tensor *sources[] = {&input, &input};
    CHECK(ggml_fat_matrix(&input, f32, 32, 2, values, sizeof values) == GGML_FAT_INVALID);
    CHECK(ggml_fat_matrix(&input, f32, 32, 1, values, sizeof values) == GGML_FAT_OK);
    CHECK(ggml_fat_matrix(&output, f32, 32, 1, back, sizeof back) == GGML_FAT_OK);
    CHECK(ggml_fat_compute(context, "ADD", NULL, 0, &output, sources, 2) == GGML_FAT_OK && back[0] == 254);
    CHECK(ggml_fat_compute(context, "FROB", NULL, 0, &output, sources, 2) == GGML_FAT_UNSUPPORTED);
    CHECK(ggml_fat_compute(context, "ADD", NULL, 0, &output, sources, 11) == GGML_FAT_INVALID);
    output.size--;
    CHECK(ggml_fat_compute(context, "ADD", NULL, 0, &output, sources, 2) == GGML_FAT_INVALID);

    ggml_fat_context_free(context);
    ggml_fat_context_free(NULL);
    ggml_fat_variant_free(NULL);
    return failures;
}
