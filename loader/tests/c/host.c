/* A stand-in for libggml: a registry with room for one backend. */
#include <dlfcn.h>
#include <stddef.h>

static void *registered;

unsigned long ggml_tensor_overhead(void) { return 0; }

void *ggml_backend_reg_by_name(const char *name) { return registered; }

void *ggml_backend_load(const char *path) {
    void *(*init)(void) = (void *(*)(void))dlsym(dlopen(path, RTLD_NOW | RTLD_LOCAL), "ggml_backend_init");
    return registered = init();
}
