// product LIBRARY ROWS DEPTH [TYPE COLUMNS]...: has a ggml backend compute matrix products on one thread, each between two
// calls of getppid. Weights are repacked where the backend offers to, which is not counted.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

static enum ggml_type type_named(const char *name) {
    enum ggml_type type = 0;
    while (!ggml_type_name(type) || strcasecmp(ggml_type_name(type), name)) GGML_ASSERT(++type < GGML_TYPE_COUNT);
    return type;
}

static void fill(struct ggml_tensor *tensor) {
    size_t depth = tensor->ne[0];
    float *values = malloc(4 * depth);
    char *bytes = malloc(ggml_nbytes(tensor));
    for (size_t i = 0; i < depth; i++) values[i] = (float)rand() / RAND_MAX - 0.5f;
    ggml_quantize_chunk(tensor->type, values, bytes, 0, 1, depth, NULL);
    for (int64_t row = 1; row < tensor->ne[1]; row++) bcopy(bytes, bytes + row * tensor->nb[1], tensor->nb[1]);
    ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
    free(values);
    free(bytes);
}

int main(int argc, char **argv) {
    ggml_backend_reg_t registry = argc > 3 ? ggml_backend_load(argv[1]) : NULL;
    GGML_ASSERT(registry);
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, 0);
    ggml_backend_t backend = ggml_backend_dev_init(device, NULL);
    ((ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads"))(backend, 1);
    ggml_backend_dev_get_extra_bufts_t extras = ggml_backend_reg_get_proc_address(registry, "ggml_backend_dev_get_extra_bufts");
    int rows = atoi(argv[2]), depth = atoi(argv[3]);
    for (int at = 4; at + 1 < argc; at += 2) {
        struct ggml_context *context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
        struct ggml_tensor *weights = ggml_new_tensor_2d(context, type_named(argv[at]), depth, rows);
        struct ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, depth, atoi(argv[at + 1]));
        struct ggml_tensor *result = ggml_mul_mat(context, weights, x);
        // This is how llama.cpp chooses where weights go.
        for (ggml_backend_buffer_type_t *kind = extras(device); *kind && !weights->data; kind++) {
            weights->buffer = ggml_backend_buft_alloc_buffer(*kind, 0);
            bool serves = ggml_backend_dev_supports_op(device, result);
            weights->buffer = NULL;
            if (!serves) continue;
            ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(*kind, ggml_backend_buft_get_alloc_size(*kind, weights));
            ggml_backend_tensor_alloc(buffer, weights, ggml_backend_buffer_get_base(buffer));
        }
        ggml_backend_alloc_ctx_tensors(context, backend);
        fill(weights);
        fill(x);
        struct ggml_cgraph *graph = ggml_new_graph(context);
        ggml_build_forward_expand(graph, result);
        getppid();
        GGML_ASSERT(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS);
        getppid();
    }
}
