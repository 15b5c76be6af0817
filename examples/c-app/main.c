/* Quantises a matrix and multiplies a vector by it, on the best CPU variant and with no ggml. */
#include <ggml-fat.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 64, ROWS = 3 };

static void require(int succeeded) {
    if (!succeeded) {
        fprintf(stderr, "%s\n", ggml_fat_last_error());
        exit(1);
    }
}

int main(void) {
    ggml_fat_variant *variant = ggml_fat_load(NULL);
    require(variant != NULL);
    ggml_fat_context *context = ggml_fat_context_new(variant, 0);
    require(context != NULL);

    float matrix[ROWS * COLUMNS], vector[COLUMNS], result[ROWS];
    for (int at = 0; at < ROWS * COLUMNS; at++) {
        matrix[at] = (float)(at / COLUMNS + 1);
        vector[at % COLUMNS] = 0.5f;
    }
    const uint32_t f32 = ggml_fat_type("f32"), q8_0 = ggml_fat_type("q8_0");
    const size_t size = ggml_fat_row_size(q8_0, ROWS * COLUMNS);
    void *packed = malloc(size);
    require(ggml_fat_quantize(context, q8_0, matrix, ROWS * COLUMNS, packed, size) == GGML_FAT_OK);

    ggml_fat_tensor weights, input, output;
    require(ggml_fat_matrix(&weights, q8_0, COLUMNS, ROWS, packed, size) == GGML_FAT_OK);
    require(ggml_fat_matrix(&input, f32, COLUMNS, 1, vector, sizeof vector) == GGML_FAT_OK);
    require(ggml_fat_matrix(&output, f32, ROWS, 1, result, sizeof result) == GGML_FAT_OK);
    const ggml_fat_tensor *sources[] = {&weights, &input};
    require(ggml_fat_compute(context, "MUL_MAT", NULL, 0, &output, sources, 2) == GGML_FAT_OK);
    printf("%s: %.0f %.0f %.0f\n", ggml_fat_tier(variant), result[0], result[1], result[2]);

    free(packed);
    ggml_fat_context_free(context);
    ggml_fat_variant_free(variant);
    return 0;
}
