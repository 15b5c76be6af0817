/* The list of backends of a ggml that links a BLAS and a CPU backend. */
#include <stddef.h>

__declspec(dllimport) void *ggml_backend_blas_reg(void), *ggml_backend_cpu_reg(void);
__declspec(dllimport) size_t ggml_tensor_overhead(void);

__declspec(dllexport) size_t ggml_backend_reg_count(void) { return ggml_tensor_overhead() ? 2 : 0; }
__declspec(dllexport) void *ggml_backend_reg_get(size_t index) { return index ? ggml_backend_cpu_reg() : ggml_backend_blas_reg(); }
__declspec(dllexport) void ggml_backend_load_all(void) {}
__declspec(dllexport) void ggml_backend_load_all_from_path(const char *path) {}
__declspec(dllexport) void ggml_backend_unload(void *registration) {}
