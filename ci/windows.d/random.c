/* Rust's standard library imports this function, which Windows 10 has and Wine 8 lacks. */
#include <windows.h>
#include <bcrypt.h>

__declspec(dllexport) BOOL ProcessPrng(PUCHAR out, SIZE_T count) {
    return BCryptGenRandom(NULL, out, (ULONG)count, BCRYPT_USE_SYSTEM_PREFERRED_RNG) >= 0;
}
