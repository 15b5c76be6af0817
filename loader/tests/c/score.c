/* score ROUNDS LIBRARY...
 *
 * Opens, scores and closes each library as ggml does, every round on a thread that then exits. Prints each score and
 * path. Fails if a score changes, or if a library leaves a mapping or a thread behind. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void require(int condition, const char *path, const char *otherwise) {
    if (!condition) {
        fprintf(stderr, "%s: %s\n", path, otherwise);
        exit(1);
    }
}

static void *score_once(void *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    require(library != NULL, path, dlerror());
    int (*score)(void) = (int (*)(void))dlsym(library, "ggml_backend_score");
    require(score != NULL, path, "has no ggml_backend_score");
    const intptr_t result = score();
    dlclose(library);
    return (void *)result;
}

static int threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    require(tasks != NULL, "/proc/self/task", "cannot be read");
    int count = 0;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

int main(int argc, char **argv) {
    require(argc > 2 && atoi(argv[1]) > 0, "usage", "score ROUNDS LIBRARY...");
    const int threads_before = threads();
    for (char **path = argv + 2; *path; path++) {
        void *first = NULL, *score = NULL;
        for (int round = 0; round < atoi(argv[1]); round++) {
            pthread_t thread;
            require(!pthread_create(&thread, NULL, score_once, *path), *path, "no thread could be started");
            pthread_join(thread, &score);
            if (round == 0) first = score;
            require(score == first, *path, "changed its score");
        }
        require(!dlopen(*path, RTLD_NOW | RTLD_NOLOAD), *path, "is still mapped");
        /* A joined thread stays listed for a moment. */
        for (int wait = 0; wait < 500 && threads() > threads_before; wait++) usleep(10000);
        require(threads() <= threads_before, *path, "left a thread behind");
        printf("%d %s\n", (int)(intptr_t)score, *path);
    }
    return 0;
}
