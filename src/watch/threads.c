#include "watch/threads.h"

#include "target/task.h"

#include <signal.h>

char threads_state(int pid, int tid)
{
    TaskStat stat;
    return task_read_stat(pid, tid, &stat) ? stat.state : 'X';
}

gboolean threads_any_in_state(int pid, char state)
{
    g_autoptr(GArray) tids = task_list(pid);
    for (guint i = 0; i < tids->len; i++)
        if (threads_state(pid, g_array_index(tids, int, i)) == state)
            return TRUE;
    return FALSE;
}

gboolean threads_sigstop_pending(int pid, int tid)
{
    static const char field[] = "\nSigPnd:";
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/status", pid, tid);
    g_autofree char *status = NULL;
    const char *line =
        g_file_get_contents(path, &status, NULL, NULL) ? strstr(status, field) : NULL;
    return line && g_ascii_strtoull(line + strlen(field), NULL, 16) >> (SIGSTOP - 1) & 1;
}
