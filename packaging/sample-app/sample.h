#pragma once

/* Opens the best backend beside this library, and returns its tier's name, or NULL. */
const char *sample_load(void);

/* Multiplies a matrix, stored by rows, with a vector. Returns 0 on success. */
int sample_multiply(float *matrix, int rows, int columns, float *vector, float *result);
