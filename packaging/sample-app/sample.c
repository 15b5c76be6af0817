/* Chooses a backend as ggml does, and computes through ggml_fat_api, so that the app needs nothing but a C compiler. */

#define _GNU_SOURCE
#include "sample.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct tensor {
    void *data;
    size_t size;
    uint32_t type; /* 0 is f32 */
    int64_t ne[4];
    size_t nb[4];
};

struct node {
    const char *op;
    int32_t params[16];
    struct tensor dst;
    const struct tensor *src[10];
};

/* The start of version 1 of the table. */
static const struct api {
    uint32_t version, size;
    const char *tier, *release;
    void *(*context_new)(uint32_t threads);
    void (*context_free)(void *context);
    const char *(*last_error)(const void *context);
    int32_t (*supports)(void *context, const struct node *node);
    int32_t (*compute)(void *context, const struct node *nodes, size_t count);
} *api;

const char *sample_load(void) {
    Dl_info self;
    char pattern[4096];
    glob_t files;
    if (!dladdr(&api, &self)) return NULL;
    int folder = (int)(strrchr(self.dli_fname, '/') - self.dli_fname);
    snprintf(pattern, sizeof pattern, "%.*s/libggml-*.so", folder, self.dli_fname);
    if (glob(pattern, 0, NULL, &files) != 0) return NULL;

    int best = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        void *library = dlopen(files.gl_pathv[i], RTLD_NOW | RTLD_LOCAL);
        if (!library) {
            fprintf(stderr, "sample-app: skipping %s: %s\n", files.gl_pathv[i] + folder + 1, dlerror());
            continue;
        }
        int (*score)(void) = (int (*)(void))dlsym(library, "ggml_backend_score");
        const struct api *(*entry)(uint32_t) = (const struct api *(*)(uint32_t))dlsym(library, "ggml_fat_api");
        if (score && entry && score() > best) {
            best = score();
            api = entry(1);
        } else {
            dlclose(library);
        }
    }
    globfree(&files);
    return api ? api->tier : NULL;
}

static struct tensor view(float *data, int rows, int columns) {
    size_t row = sizeof(float) * columns, all = row * rows;
    return (struct tensor){data, all, 0, {columns, rows, 1, 1}, {sizeof(float), row, all, all}};
}

int sample_multiply(float *matrix, int rows, int columns, float *vector, float *result) {
    struct tensor weights = view(matrix, rows, columns), input = view(vector, 1, columns);
    struct node node = {"MUL_MAT", {0}, view(result, 1, rows), {&weights, &input}};
    void *context = api->context_new(1);
    if (!context) return 1;
    int status = api->compute(context, &node, 1);
    if (status != 0) fprintf(stderr, "sample-app: %s\n", api->last_error(context));
    api->context_free(context);
    return status;
}
