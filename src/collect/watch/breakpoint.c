#include "collect/watch/breakpoint.h"

#include "base/error.h"
#include "os/perf_ring.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define RING_BYTES (32 * 1024)
#define STACK_BYTES (RING_BYTES - 512)

/* A sample of the user registers and stack alone. */
typedef struct {
    struct perf_event_header header;
    guint64 abi, registers[SNAPSHOT_REGISTERS];
    guint64 room_bytes;
    guint8 stack[STACK_BYTES];
    guint64 stack_bytes;
} Record;

struct Breakpoint {
    int fd;
    struct perf_event_mmap_page *page;
};

Breakpoint *breakpoint_open(int tid, guint64 address, GError **error)
{
    struct perf_event_attr attr = perf_ring_attr(PERF_TYPE_BREAKPOINT, 0);
    attr.sample_type = 0;
    perf_ring_want_stack(&attr, STACK_BYTES);
    attr.bp_type = HW_BREAKPOINT_RW;
    attr.bp_addr = address;
    attr.bp_len = HW_BREAKPOINT_LEN_4;
    attr.disabled = 1;
    int fd = perf_ring_open_event(&attr, tid, -1, "a hardware breakpoint", error);
    if (fd < 0)
        return NULL;
    void *page = mmap(NULL, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        int number = errno;
        error_set(
            error, error_code_of_errno(number),
            "cannot map a perf buffer for each thread: %s; run with sudo, or raise 'ulimit -l'",
            g_strerror(number));
        close(fd);
        return NULL;
    }
    ioctl(fd, PERF_EVENT_IOC_REFRESH, 1);
    Breakpoint *breakpoint = g_new(Breakpoint, 1);
    *breakpoint = (Breakpoint){.fd = fd, .page = page};
    return breakpoint;
}

void breakpoint_close(Breakpoint *breakpoint)
{
    if (!breakpoint)
        return;
    munmap(breakpoint->page, PAGE_BYTES + RING_BYTES);
    close(breakpoint->fd);
    g_free(breakpoint);
}

gboolean breakpoint_sample(const Breakpoint *breakpoint, Snapshot *snapshot)
{
    /* perf's numbering of the registers is their order in a sample. */
    static const int dwarf_numbers[SNAPSHOT_REGISTERS] = {
        SNAPSHOT_RAX, SNAPSHOT_RBX, SNAPSHOT_RCX, SNAPSHOT_RDX, SNAPSHOT_RSI, SNAPSHOT_RDI,
        SNAPSHOT_RBP, SNAPSHOT_RSP, SNAPSHOT_RIP, SNAPSHOT_R8,  SNAPSHOT_R9,  SNAPSHOT_R10,
        SNAPSHOT_R11, SNAPSHOT_R12, SNAPSHOT_R13, SNAPSHOT_R14, SNAPSHOT_R15};
    const Record *record = (const Record *)((const char *)breakpoint->page + PAGE_BYTES);
    if (__atomic_load_n(&breakpoint->page->data_head, __ATOMIC_ACQUIRE) < sizeof *record ||
        record->header.type != PERF_RECORD_SAMPLE || record->header.size != sizeof *record)
        return FALSE;
    *snapshot = (Snapshot){
        .known = SNAPSHOT_ALL_KNOWN, .stack = record->stack, .stack_bytes = record->stack_bytes};
    for (int i = 0; i < SNAPSHOT_REGISTERS; i++)
        snapshot->registers[dwarf_numbers[i]] = record->registers[i];
    return TRUE;
}
