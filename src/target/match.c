/* Finds the target by its command line. */
#include "target/target.h"

#include "base/error.h"
#include "os/task.h"

#include <unistd.h>

#define MAX_LISTED 20

/* The arguments joined by spaces; NULL for a kernel thread or a process that has exited. */
static char *read_command_line(int pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", task_live_tid(pid));
    g_autofree char *text = NULL;
    gsize bytes = 0;
    if (!g_file_get_contents(path, &text, &bytes, NULL) || bytes == 0)
        return NULL;
    for (gsize i = 0; i < bytes; i++)
        if (text[i] == '\0' || text[i] == '\n')
            text[i] = ' ';
    return g_strchomp(g_steal_pointer(&text));
}

static GHashTable *read_lineage(void)
{
    GHashTable *lineage = g_hash_table_new(NULL, NULL);
    TaskStat stat;
    for (int pid = getpid(); task_read_stat(pid, pid, &stat); pid = stat.parent_pid)
        if (!g_hash_table_add(lineage, GINT_TO_POINTER(pid)))
            break;
    return lineage;
}

Target *target_match(const char *text, GError **error)
{
    if (!*text) {
        error_set(error, ERROR_USAGE, "--match takes a part of a command line, not an empty text");
        return NULL;
    }
    g_autoptr(GHashTable) lineage = read_lineage();
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    int matches = 0, matched_pid = 0;
    for (const char *name; processes && (name = g_dir_read_name(processes));) {
        int pid = (int)g_ascii_strtoll(name, NULL, 10);
        if (pid == 0 || g_hash_table_contains(lineage, GINT_TO_POINTER(pid)))
            continue;
        g_autofree char *line = read_command_line(pid);
        if (!line || !strstr(line, text))
            continue;
        matched_pid = pid;
        if (++matches <= MAX_LISTED)
            g_string_append_printf(list, "\n%8d  %.200s", pid, line);
    }
    if (matches == 1)
        return target_open(matched_pid, error);
    if (matches > MAX_LISTED)
        g_string_append_printf(list, "\n  and %d more", matches - MAX_LISTED);
    if (matches == 0)
        error_set(error, ERROR_FAILED, "no process has '%s' in its command line", text);
    else
        error_set(error, ERROR_FAILED, "%d processes match '%s'; choose one with -p:%s", matches,
                  text, list->str);
    return NULL;
}
