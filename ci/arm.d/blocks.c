// A plugin for QEMU 10 that counts how often each block of instructions runs between two calls of getppid.
// For each such interval it writes "interval", then a line for each block: its count, its address, and its words.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// QEMU's packages have no header.
typedef void (*translated)(uint64_t id, void *block);
typedef void (*executed)(unsigned cpu, void *data);
typedef void (*returned)(uint64_t id, unsigned cpu, int64_t call, int64_t result);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, translated callback);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, executed callback, int flags, void *data);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, returned callback);
size_t qemu_plugin_tb_n_insns(const void *block);
uint64_t qemu_plugin_tb_vaddr(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
size_t qemu_plugin_insn_data(const void *instruction, void *to, size_t len);
int qemu_plugin_version = 4;

enum { GETPPID = 173 };

static struct block {
    struct block *next;
    uint64_t count, address;
    size_t len;
    uint32_t words[];
} *blocks;

static void count(unsigned cpu, void *block) { ((struct block *)block)->count++; }

static void remember(uint64_t id, void *source) {
    size_t len = qemu_plugin_tb_n_insns(source);
    struct block *block = malloc(sizeof *block + 4 * len);
    *block = (struct block){blocks, 0, qemu_plugin_tb_vaddr(source), len};
    for (size_t i = 0; i < len; i++) qemu_plugin_insn_data(qemu_plugin_tb_get_insn(source, i), &block->words[i], 4);
    blocks = block;
    qemu_plugin_register_vcpu_tb_exec_cb(source, count, 0, block);
}

static void mark(uint64_t id, unsigned cpu, int64_t call, int64_t result) {
    static int inside;
    if (call != GETPPID) return;
    if (inside) puts("interval");
    for (struct block *block = blocks; block; block->count = 0, block = block->next) {
        if (!inside || !block->count) continue;
        printf("%" PRIx64 " %" PRIx64, block->count, block->address);
        for (size_t i = 0; i < block->len; i++) printf(" %" PRIx32, block->words[i]);
        puts("");
    }
    fflush(stdout);
    inside = !inside;
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, remember);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, mark);
    return 0;
}
