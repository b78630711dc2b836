#include "watch/threads.h"

#include "target/task.h"

#include <signal.h>

GArray *threads_list(int pid)
{
    GArray *tids = g_array_new(FALSE, FALSE, sizeof(int));
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        int tid = (int)g_ascii_strtoll(name, NULL, 10);
        g_array_append_val(tids, tid);
    }
    return tids;
}

char threads_state(int pid, int tid)
{
    TaskStat stat;
    return task_read_stat(pid, tid, &stat) ? stat.state : 'X';
}

gboolean threads_any_in_state(int pid, char state)
{
    g_autoptr(GArray) tids = threads_list(pid);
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
    const char *line = g_file_get_contents(path, &status, NULL, NULL) ? strstr(status, field) : NULL;
    return line && g_ascii_strtoull(line + strlen(field), NULL, 16) >> (SIGSTOP - 1) & 1;
}
