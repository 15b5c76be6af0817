int sample_gpu_count(void) { return 0; }
