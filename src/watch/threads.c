#include "watch/threads.h"

#include "target/task.h"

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

gboolean threads_has_signal(int pid, int tid, const char *set, int signal)
{
    g_autofree char *field = g_strdup_printf("\n%s:", set);
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/status", pid, tid);
    g_autofree char *status = NULL;
    const char *line =
        g_file_get_contents(path, &status, NULL, NULL) ? strstr(status, field) : NULL;
    return line && g_ascii_strtoull(line + strlen(field), NULL, 16) >> (signal - 1) & 1;
}

gboolean threads_would_lose_sigtrap_action(int pid)
{
    if (!threads_has_signal(pid, pid, "SigCgt", SIGTRAP))
        return threads_has_signal(pid, pid, "SigIgn", SIGTRAP);
    g_autoptr(GArray) tids = task_list(pid);
    for (guint i = 0; i < tids->len; i++)
        if (threads_has_signal(pid, g_array_index(tids, int, i), "SigBlk", SIGTRAP))
            return TRUE;
    return FALSE;
}
