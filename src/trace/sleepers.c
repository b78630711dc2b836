#include "trace/sleepers.h"

#include "trace/capture.h"

GArray *sleepers_read(Target *target, Symbols *symbols)
{
    GArray *waits = g_array_new(FALSE, FALSE, sizeof(OpenWait));
    g_autoptr(GArray) threads = target_threads(target);
    g_autoptr(Capturer) capturer = symbols ? capture_new(symbols) : NULL;
    for (guint i = 0; i < threads->len; i++) {
        ThreadId thread = g_array_index(threads, ThreadId, i);
        OpenWait wait = {.tid = thread.tid, .start_ns = UNKNOWN};
        TaskSyscall call;
        Capture capture;
        guint64 address;
        if (!task_read_syscall(thread.pid, thread.tid, &call) ||
            !task_futex_wait(thread.pid, thread.tid, &call, &address, &wait.call))
            continue;
        wait.key = target_futex_key(target, thread.pid, address);
        if (capturer && capture_thread(capturer, thread, CAPTURE_NEVER_STOP, NULL, &capture) &&
            capture.call.sp == call.sp && capture.call.args[0] == call.args[0])
            wait.stack = capture.stack;
        g_array_append_val(waits, wait);
    }
    return waits;
}
