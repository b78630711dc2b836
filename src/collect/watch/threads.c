#include "collect/watch/threads.h"

#include "os/task.h"

#include <signal.h>

gboolean threads_any_in_state(int pid, char state)
{
    g_autoptr(GArray) tids = task_list(pid);
    TaskStat stat;
    for (guint i = 0; i < tids->len; i++)
        if (task_read_stat(pid, g_array_index(tids, int, i), &stat) && stat.state == state)
            return TRUE;
    return FALSE;
}

guint64 threads_signals(int pid, int tid, const char *set)
{
    return task_status_mask(pid, tid, set);
}

static gboolean has_sigtrap(int pid, int tid, const char *set)
{
    return (threads_signals(pid, tid, set) & THREADS_SIGNAL(SIGTRAP)) != 0;
}

gboolean threads_would_lose_sigtrap_action(int pid)
{
    if (!has_sigtrap(pid, pid, "SigCgt"))
        return has_sigtrap(pid, pid, "SigIgn");
    g_autoptr(GArray) tids = task_list(pid);
    for (guint i = 0; i < tids->len; i++)
        if (has_sigtrap(pid, g_array_index(tids, int, i), "SigBlk"))
            return TRUE;
    return FALSE;
}
