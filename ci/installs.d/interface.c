// Calls the functions of ggml-cpu.h, and prints answers that must be the same with any CPU backend.
#include <ggml-cpu.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LEN = 512 };

static bool always(void *unused) {
    (void)unused;
    return true;
}

static void show_and_clear(const char *how, enum ggml_status status, struct ggml_tensor *result) {
    printf("%s: %d %g %g\n", how, status, ggml_get_f32_1d(result, 1), ggml_get_f32_nd(result, 2, 4, 0, 0));
    ggml_set_f32(result, 0);
}

static void graphs(struct ggml_context *context) {
    struct ggml_tensor *left = ggml_new_tensor_2d(context, GGML_TYPE_F16, 64, 3);
    struct ggml_tensor *right = ggml_set_f32(ggml_new_tensor_2d(context, GGML_TYPE_F32, 64, 5), 0.5f);
    for (int i = 0; i < 64 * 3; i++) ggml_set_f32_1d(left, i, (float)(i % 7));
    ggml_set_f32_nd(right, 9, 4, 0, 0, 8);
    struct ggml_tensor *result = ggml_add(context, ggml_mul_mat(context, left, right), ggml_new_f32(context, 3));
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, result);
    show_and_clear("context", ggml_graph_compute_with_ctx(context, graph, 2), result);

    struct ggml_threadpool_params params = ggml_threadpool_params_default(2);
    struct ggml_threadpool *pool = ggml_threadpool_new(&params);
    struct ggml_cplan plan = ggml_graph_plan(graph, 2, pool);
    plan.work_data = malloc(plan.work_size + 1);
    ggml_threadpool_pause(pool);
    ggml_threadpool_resume(pool);
    show_and_clear("plan", ggml_graph_compute(graph, &plan), result);
    plan.abort_callback = always;
    printf("aborted: %d\n", ggml_graph_compute(graph, &plan));
    free(plan.work_data);

    ggml_backend_t backend = ggml_backend_cpu_init();
    printf("backend: %s %d %d\n", ggml_backend_name(backend), ggml_backend_is_cpu(backend), ggml_backend_is_cpu(NULL));
    ggml_backend_cpu_set_n_threads(backend, 2);
    ggml_backend_cpu_set_threadpool(backend, pool);
    show_and_clear("backend", ggml_backend_graph_compute(backend, graph), result);
    ggml_backend_free(backend);
    ggml_threadpool_free(pool);
}

static void integers(struct ggml_context *context) {
    struct ggml_tensor *narrow = ggml_set_i32(ggml_new_tensor_2d(context, GGML_TYPE_I16, 3, 2), -7);
    ggml_set_i32_1d(narrow, 4, 300);
    ggml_set_i32_nd(narrow, 2, 0, 0, 0, 70000);
    printf("integers: %d %d %d %d\n", ggml_get_i32_1d(narrow, 0), ggml_get_i32_1d(narrow, 2),
           ggml_get_i32_nd(narrow, 1, 1, 0, 0), ggml_get_i32_1d(ggml_new_i32(context, 2147483647), 0));
}

static void rows(void) {
    float values[LEN], back[LEN], exact = 0;
    for (int i = 0; i < LEN; i++) values[i] = sinf(0.1f * (float)i), exact += values[i] * values[i];
    ggml_fp16_t halves[LEN];
    ggml_cpu_fp32_to_fp16(values, halves, LEN);
    ggml_cpu_fp16_to_fp32(halves, back, LEN);
    printf("halves: %d %.9g\n", halves[77], back[77]);

    for (int type = 0; type < GGML_TYPE_COUNT; type++) {
        const struct ggml_type_traits_cpu *traits = ggml_get_type_traits_cpu(type);
        if (!traits->from_float || !traits->vec_dot) continue;
        _Alignas(64) char left[sizeof values], right[sizeof values];
        float sum = 0;
        traits->from_float(values, left, LEN);
        ggml_get_type_traits_cpu(traits->vec_dot_type)->from_float(values, right, LEN);
        traits->vec_dot(LEN, &sum, 0, left, 0, right, 0, 1);
        printf("%s by %s: %.2f\n", ggml_type_name(type), ggml_type_name(traits->vec_dot_type), sum / exact);
    }
}

int main(void) {
    ggml_cpu_init();
    printf("features: %d %d %d\n", ggml_cpu_has_neon(), ggml_is_numa(), ggml_cpu_has_sse3());
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = 8 << 20});
    graphs(context);
    integers(context);
    rows();
    ggml_free(context);
}
