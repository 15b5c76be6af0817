/* A stand-in for a variant. With SCORE alone it looks like one of upstream's; with TIER, like one of ours. The other
 * macros each plant one fault. */
#include <ggml-fat.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef INIT
#define INIT "a registry"
#endif

int ggml_backend_score(void) {
#ifdef ON_SCORE
    ON_SCORE;
#endif
    return SCORE;
}

const void *ggml_backend_init(void) { return INIT; }

#ifdef OWN_GGML
unsigned long ggml_tensor_overhead(void) { return 0; }
#endif

#ifdef TIER
#ifndef CONTEXT
#define CONTEXT "a context"
#endif

struct node {
    const char *op;
    int32_t params[16];
    ggml_fat_tensor dst;
};

static const void *context_new(void) { return CONTEXT; }
static const void *nothing(void) { return NULL; }

static int32_t compute(void *context, const struct node *node) {
#ifdef ON_COMPUTE
    ON_COMPUTE;
#endif
    memset(node->dst.data, 0, node->dst.size);
    return GGML_FAT_OK;
}

static const struct {
    uint32_t version, size;
    const char *tier, *release;
    void *functions[7];
} table = {1, sizeof table, TIER, "0.0.0", {context_new, nothing, nothing, nothing, compute, nothing, nothing}};

const void *ggml_fat_api(uint32_t version) { return version == 1 ? &table : NULL; }
#endif
