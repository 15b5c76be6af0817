/* host REGISTRY: has the ggml beside it load its backends, as llama-cli does, and prints the file of the CPU's. */
#include <stdio.h>
#include <windows.h>

int wmain(int count, wchar_t **words) {
    HMODULE ggml = count == 2 ? LoadLibraryW(words[1]) : NULL, owner;
    if (!ggml) return 7;
    GetProcAddress(ggml, "ggml_backend_load_all")();
    /* A registration's second word is one of its backend's functions. */
    void **cpu = ((void **(*)(const char *))GetProcAddress(ggml, "ggml_backend_reg_by_name"))("CPU");
    if (!cpu || !GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, cpu[1], &owner)) return 1;
    char path[1024];
    GetModuleFileNameA(owner, path, sizeof path);
    return puts(path) < 0;
}
