#include "sample.h"

#include <stdio.h>

int main(void) {
    float matrix[] = {1, 2, 3, 4, 5, 6}, vector[] = {1, 10, 100}, result[2] = {0};
    const char *tier = sample_load();
    if (!tier || sample_multiply(matrix, 2, 3, vector, result) != 0) {
        fputs("sample-app: no backend can compute here\n", stderr);
        return 1;
    }
    printf("%s computes %g %g\n", tier, result[0], result[1]);
    return result[0] != 321 || result[1] != 654;
}
