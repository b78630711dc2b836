#include "watch/breakpoint.h"

#include "base/error.h"
#include "trace/perfring.h"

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
    gboolean armed;
    Record *record; /* the last one */
};

Breakpoint *breakpoint_open(int tid, guint64 address, GError **error)
{
    struct perf_event_attr attr = perfring_attr(PERF_TYPE_BREAKPOINT, 0);
    attr.sample_type = 0;
    perfring_want_stack(&attr, STACK_BYTES);
    attr.bp_type = HW_BREAKPOINT_RW;
    attr.bp_addr = address;
    attr.bp_len = HW_BREAKPOINT_LEN_4;
    attr.disabled = 1;
    int fd = perfring_open_event(&attr, tid, -1, "a hardware breakpoint", error);
    if (fd < 0)
        return NULL;
    void *page = mmap(NULL, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        int number = errno;
        error_set(error, error_code_of_errno(number),
                  "cannot map a perf buffer for each thread: %s; run with sudo, or raise 'ulimit -l'",
                  g_strerror(number));
        close(fd);
        return NULL;
    }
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
    g_free(breakpoint->record);
    g_free(breakpoint);
}

void breakpoint_arm(Breakpoint *breakpoint)
{
    if (breakpoint->armed)
        return;
    /* The kernel turns a spent event off a moment after it writes the sample. */
    ioctl(breakpoint->fd, PERF_EVENT_IOC_DISABLE, 0);
    breakpoint->armed = ioctl(breakpoint->fd, PERF_EVENT_IOC_REFRESH, 1) == 0;
}

static void copy_out(const Breakpoint *breakpoint, guint64 position, void *into, gsize bytes)
{
    const guint8 *ring = (const guint8 *)breakpoint->page + PAGE_BYTES;
    gsize offset = position % RING_BYTES, first_bytes = MIN(bytes, RING_BYTES - offset);
    memcpy(into, ring + offset, first_bytes);
    memcpy((guint8 *)into + first_bytes, ring, bytes - first_bytes);
}

gboolean breakpoint_take(Breakpoint *breakpoint, Snapshot *snapshot)
{
    /* perf's numbering of the registers is their order in a sample. */
    static const int dwarf_numbers[SNAPSHOT_REGISTERS] = {
        SNAPSHOT_RAX, SNAPSHOT_RBX, SNAPSHOT_RCX, SNAPSHOT_RDX, SNAPSHOT_RSI, SNAPSHOT_RDI,
        SNAPSHOT_RBP, SNAPSHOT_RSP, SNAPSHOT_RIP, SNAPSHOT_R8,  SNAPSHOT_R9,  SNAPSHOT_R10,
        SNAPSHOT_R11, SNAPSHOT_R12, SNAPSHOT_R13, SNAPSHOT_R14, SNAPSHOT_R15};
    guint64 head = __atomic_load_n(&breakpoint->page->data_head, __ATOMIC_ACQUIRE);
    gboolean found = FALSE;
    struct perf_event_header header;
    for (guint64 at = breakpoint->page->data_tail; at < head; at += header.size) {
        copy_out(breakpoint, at, &header, sizeof header);
        breakpoint->armed &= header.type != PERF_RECORD_SAMPLE;
        if (header.type != PERF_RECORD_SAMPLE || header.size != sizeof(Record))
            continue;
        breakpoint->record = g_realloc(breakpoint->record, sizeof(Record));
        copy_out(breakpoint, at, breakpoint->record, sizeof(Record));
        found = TRUE;
    }
    __atomic_store_n(&breakpoint->page->data_tail, head, __ATOMIC_RELEASE);
    if (!found)
        return FALSE;
    const Record *record = breakpoint->record;
    *snapshot = (Snapshot){
        .known = SNAPSHOT_ALL_KNOWN, .stack = record->stack, .stack_bytes = record->stack_bytes};
    for (int i = 0; i < SNAPSHOT_REGISTERS; i++)
        snapshot->registers[dwarf_numbers[i]] = record->registers[i];
    return TRUE;
}
