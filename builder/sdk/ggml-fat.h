/* The ggml-fat loader: picks the best CPU variant that runs on this machine.
 *
 * A function that returns a pointer gives NULL on failure, and one that returns a status gives something other than
 * GGML_FAT_OK. ggml_fat_last_error() then says why. Every function may be called from any thread, but a context is
 * for one thread at a time. On Windows, paths are in UTF-8. */
#ifndef GGML_FAT_H
#define GGML_FAT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ggml_fat_variant ggml_fat_variant;
typedef struct ggml_fat_context ggml_fat_context;

enum {
    GGML_FAT_OK = 0,
    GGML_FAT_UNSUPPORTED = 1, /* an unknown operator or type, or shapes that the operator does not take */
    GGML_FAT_INVALID = 2,     /* a null pointer, a wrong shape or a short buffer */
    GGML_FAT_FAILED = 4       /* no memory, or a defect in the variant */
};

enum {
    GGML_FAT_VERIFY = 1, /* check each file's SHA-256 against the package's manifest */
    GGML_FAT_TRIAL = 2,  /* try each variant in a child process first */
    GGML_FAT_QUIET = 4   /* keep warnings off stderr */
};

/* Start from GGML_FAT_OPTIONS_INIT. The GGML_CPU_* variables apply on top of these. */
typedef struct ggml_fat_options {
    uint32_t size;       /* of this struct, which later versions lengthen */
    uint32_t flags;      /* GGML_FAT_VERIFY and its kin */
    const char *dir;     /* the only folder to search; NULL for the usual places */
    const char *force;   /* this tier or none */
    const char *max;     /* no tier above this one */
    const char *disable; /* tiers and features to rule out, separated by commas */
} ggml_fat_options;

#define GGML_FAT_OPTIONS_INIT { sizeof(ggml_fat_options), 0, NULL, NULL, NULL, NULL }

/* A view of up to four dimensions, laid out as in ggml. */
typedef struct ggml_fat_tensor {
    void *data;
    size_t size;   /* the bytes that are valid from data on */
    uint32_t type; /* an enum ggml_type, or what ggml_fat_type() gives */
    int64_t ne[4]; /* elements along each dimension, fastest first */
    size_t nb[4];  /* bytes between neighbours; nb[0] is between blocks */
} ggml_fat_tensor;

/* Why this thread's last failed call failed. The text lives until its next failure. */
const char *ggml_fat_last_error(void);

/* Choosing. `options` may be NULL. */

/* Makes the best variant the CPU backend of the shared ggml in this process. Call it before ggml_backend_load_all or
 * llama_backend_init. The backend stays registered after the handle is freed. */
ggml_fat_variant *ggml_fat_register(const ggml_fat_options *options);
/* Opens the best variant for computing with no ggml. */
ggml_fat_variant *ggml_fat_load(const ggml_fat_options *options);
/* The library stays mapped until its contexts are freed too. NULL is ignored, as by the other free functions. */
void ggml_fat_variant_free(ggml_fat_variant *variant);

/* These texts live as long as the handle. The report is the JSON of `ggml-fat probe --json`. */
const char *ggml_fat_tier(const ggml_fat_variant *variant);
const char *ggml_fat_path(const ggml_fat_variant *variant);
const char *ggml_fat_report(const ggml_fat_variant *variant);

/* The report alone, even when no variant is usable. */
char *ggml_fat_probe(const ggml_fat_options *options);
void ggml_fat_string_free(char *text);

/* Computing. An output may not overlap an input, except in ggml_fat_compute. */

/* At most `threads` threads; 0 means every CPU that the process may use. */
ggml_fat_context *ggml_fat_context_new(const ggml_fat_variant *variant, uint32_t threads);
void ggml_fat_context_free(ggml_fat_context *context);

/* The number of a type such as "q4_K", or UINT32_MAX. */
uint32_t ggml_fat_type(const char *name);
/* The bytes of `count` elements, or 0 if the type is unknown or they are not whole blocks. */
size_t ggml_fat_row_size(uint32_t type, size_t count);

/* `size` must be ggml_fat_row_size(type, count). */
int32_t ggml_fat_quantize(ggml_fat_context *context, uint32_t type, const float *values, size_t count, void *bytes,
                          size_t size);
int32_t ggml_fat_dequantize(ggml_fat_context *context, uint32_t type, const void *bytes, size_t size, float *values,
                            size_t count);

/* Describes `size` bytes at `data` as `rows` rows of `columns` elements, with no gaps. */
int32_t ggml_fat_matrix(ggml_fat_tensor *tensor, uint32_t type, size_t columns, size_t rows, const void *data,
                        size_t size);

/* Applies any operator. It goes by ggml's name ("MUL_MAT", "SILU"), and takes its sources and op_params as the newest
 * ggml does. An absent source is NULL, and parameters that are left out are 0. */
int32_t ggml_fat_compute(ggml_fat_context *context, const char *op, const int32_t *params, size_t param_count,
                         const ggml_fat_tensor *dst, const ggml_fat_tensor *const *sources, size_t source_count);

#ifdef __cplusplus
}
#endif

#endif
