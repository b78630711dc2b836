#include "target/core.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    int fd = memfd_create("core", 0);
    /* Half get zeros at their end, so that a small input can hold a file's first page. */
    if (write(fd, data, bytes) < 0 || ftruncate(fd, (off_t)(bytes + bytes % 2 * PAGE_BYTES)))
        abort();
    g_autoptr(Core) core = core_new(fd, "core", NULL);
    if (!core || !core_find_binaries(core, &(CoreSearch){"core", .sysroot = "/nonexistent"}, NULL))
        return 0;
    for (guint i = 0; i < core->threads->len; i++) {
        const CoreThread *thread = &g_array_index(core->threads, CoreThread, i);
        guint8 stack[64];
        core_read(core, thread->call.sp, stack, sizeof stack);
        if (!core_thread(core, core_outer_tid(core, thread->inner_tid)))
            abort();
    }
    return 0;
}
