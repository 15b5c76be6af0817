/* A BLAS backend with one device, which needs runtime.dll, as a real one needs its vendor's libraries. */
#include <stddef.h>

__declspec(dllimport) const char *runtime_name(void);

static const char *name(void *self) { return runtime_name(); }
static size_t count(void *self) { return 1; }

static void *device(void *self, size_t index) {
    static void *slots[64] = {name, name};
    return slots;
}

__declspec(dllexport) void *ggml_backend_blas_reg(void) {
    static struct { int api_version; void *slots[5]; } registration = {2, {name, count, device}};
    return &registration;
}

__declspec(dllexport) void *ggml_backend_init(void) { return ggml_backend_blas_reg(); }
