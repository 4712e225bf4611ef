// A plugin for qemu's user mode. It counts the instructions of one thread between two marks, and with ",kib=N" the
// misses of its loads and stores in a cache of that size. It prints both numbers at the second mark.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Debian ships no header for version 1 of the plugin interface, so this declares the part that it uses.
typedef uint64_t plugin;
struct block;
struct instruction;
typedef void on_call(plugin, unsigned thread, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                     uint64_t, uint64_t, uint64_t);
void qemu_plugin_register_vcpu_syscall_cb(plugin, on_call *);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, struct block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int flags, void *);
void qemu_plugin_register_vcpu_mem_cb(struct instruction *, void (*)(unsigned, uint32_t, uint64_t, void *), int flags,
                                      int directions, void *);
size_t qemu_plugin_tb_n_insns(const struct block *);
struct instruction *qemu_plugin_tb_get_insn(const struct block *, size_t);
int qemu_plugin_version = 1;
enum { NO_REGISTERS = 0, LOADS_AND_STORES = 3 };

// A mark is a system call with this first argument. See step/main.go.
enum { MARK = 0x686f6e65 };

// The cache is shaped like the second level of a Cortex-A53, and drops the line that was used least recently.
enum { LINE_BYTES = 64, WAYS = 16 };
static uint64_t (*sets)[WAYS]; // each has its lines' numbers, the latest first
static size_t set_count;

static unsigned marked_thread = -1;
static uint64_t instructions, misses;

static void on_block(unsigned thread, void *length) {
  if (thread == marked_thread) instructions += (uintptr_t)length;
}

static void on_access(unsigned thread, uint32_t kind, uint64_t address, void *unused) {
  if (thread != marked_thread) return;
  uint64_t line = address / LINE_BYTES, *set = sets[line % set_count];
  int way = 0;
  while (way < WAYS - 1 && set[way] != line) way++;
  if (way == 0) return;
  misses += set[way] != line;
  memmove(set + 1, set, way * sizeof *set);
  set[0] = line;
}

static void on_translation(plugin id, struct block *block) {
  size_t length = qemu_plugin_tb_n_insns(block);
  qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, NO_REGISTERS, (void *)length);
  for (size_t i = 0; sets && i < length; i++) {
    qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(block, i), on_access, NO_REGISTERS, LOADS_AND_STORES, 0);
  }
}

static void on_system_call(plugin id, unsigned thread, int64_t number, uint64_t first, uint64_t a2, uint64_t a3,
                           uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7, uint64_t a8) {
  if (first != MARK) return;
  if (thread != marked_thread) {
    marked_thread = thread;
    return;
  }
  dprintf(1, "%llu %llu\n", (unsigned long long)instructions, (unsigned long long)misses);
  marked_thread = -1;
}

int qemu_plugin_install(plugin id, const void *info, int count, char **arguments) {
  size_t kib;
  if (count == 1 && sscanf(arguments[0], "kib=%zu", &kib) == 1) {
    set_count = kib * 1024 / (LINE_BYTES * WAYS);
    sets = calloc(set_count, sizeof *sets);
  }
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
  return 0;
}
