#include "collect/core_look.h"

#include "base/intern.h"
#include "collect/blocked/blocked.h"
#include "collect/naming.h"
#include "collect/sleepers.h"
#include "runtimes/layouts/descriptor.h"

/* gcore, from outside a container, lists other ids than those that its locks record. */
static void find_inner_tids(Target *target, Core *core)
{
    for (guint i = 0; i < core->threads->len; i++) {
        CoreThread *thread = &g_array_index(core->threads, CoreThread, i);
        int tid = descriptor_tid(target, core->pid, thread->thread_pointer);
        if (tid > 0)
            thread->inner_tid = tid;
    }
}

void core_look(Target *target, Symbols *symbols, Capture *capture)
{
    Core *core = target_core(target);
    find_inner_tids(target, core);
    capture->from_core = TRUE;
    capture->tracer = intern_text("core");
    capture->pid = core->pid;
    capture->command = core->command;
    capture->thread_count = core->threads->len;
    capture->start_ns = 0;
    capture->end_ns = 1;
    g_ptr_array_extend(capture->notes, core->notes, NULL, NULL);
    g_autoptr(GArray) waits = sleepers_read(target, symbols);
    for (guint i = 0; i < waits->len; i++) {
        OpenWait *wait = &g_array_index(waits, OpenWait, i);
        wait->start_ns = capture->start_ns;
        sleepers_tally(target, capture, wait->key)->call = wait->call;
        g_array_append_val(capture->open_waits, *wait);
    }
    g_autoptr(BlockedScene) scene = blocked_new(target, symbols, capture);
    blocked_look(scene);
    naming_fill(capture, symbols);
}
