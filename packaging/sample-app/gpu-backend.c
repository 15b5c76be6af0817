int sample_gpu_count(void);

int ggml_backend_score(void) { return sample_gpu_count(); }
void *ggml_backend_init(void) { return 0; }
