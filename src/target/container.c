/* Finds the target in a container, by the container's name or id. */
#include "target/target.h"

#include "base/error.h"
#include "os/task.h"
#include "target/family.h"

#define SHORTEST_ID 12 /* as the engines print one */

static gboolean is_id(const char *text)
{
    return strlen(text) >= SHORTEST_ID && !text[strspn(text, "0123456789abcdef")];
}

static gboolean mentions(int pid, const char *file, const char *id)
{
    g_autofree char *text = task_read_file(pid, task_live_tid(pid), file);
    return text && strstr(text, id);
}

/* The engine's "PID ID", or NULL if it is not installed or knows no such container. */
static char *ask_engine(const char *engine, const char *name, GString *answers)
{
    const char *argv[] = {engine, "container", "inspect", "--format", "{{.State.Pid}} {{.Id}}",
                          "--",   name,        NULL};
    g_autofree char *output = NULL, *complaint = NULL;
    int status;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output,
                      &complaint, &status, NULL))
        return NULL;
    if (status == 0)
        return g_strchomp(g_steal_pointer(&output));
    g_string_append_printf(answers, "\n  %s: %.200s", engine,
                           g_strdelimit(g_strstrip(complaint), "\n", ' '));
    return NULL;
}

/* An engine may run on another machine, or number processes as another PID namespace does. */
static int check_answer(const char *answer, const char *engine, const char *name, GError **error)
{
    char *id;
    int pid = (int)g_ascii_strtoll(answer, &id, 10);
    if (*id++ != ' ' || !is_id(id))
        error_set(error, ERROR_FAILED, "cannot understand what %s says of container '%s'", engine,
                  name);
    else if (pid <= 0)
        error_set(error, ERROR_FAILED, "container '%s' is not running", name);
    else if (!mentions(pid, "cgroup", id) && !mentions(pid, "mountinfo", id))
        error_set(error, ERROR_FAILED,
                  "%s says that container '%s' has pid %d, which is another process here; run "
                  "whylock on the container's host",
                  engine, name, pid);
    else
        return pid;
    return 0;
}

/* The oldest process in the container's cgroup. This needs no engine, and so suits Kubernetes. */
static int find_by_cgroup(const char *id)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    int oldest = 0;
    gint64 oldest_ns = G_MAXINT64;
    for (const char *entry; processes && (entry = g_dir_read_name(processes));) {
        int pid = (int)g_ascii_strtoll(entry, NULL, 10);
        g_autofree char *groups = pid ? task_read_file(pid, pid, "cgroup") : NULL;
        TaskStat stat;
        /* The engine's monitor has a cgroup beside it, under the same id. */
        if (groups && strstr(groups, id) && !strstr(groups, "conmon") &&
            task_read_stat(pid, pid, &stat) && stat.born_ns < oldest_ns) {
            oldest = pid;
            oldest_ns = stat.born_ns;
        }
    }
    return oldest;
}

static int find_first_process(const char *name, GError **error)
{
    static const char *const engines[] = {"podman", "docker", "nerdctl"};
    int pid = is_id(name) ? find_by_cgroup(name) : 0;
    if (pid)
        return pid;
    g_autoptr(GString) answers = g_string_new(NULL);
    for (guint i = 0; i < G_N_ELEMENTS(engines); i++) {
        g_autofree char *answer = ask_engine(engines[i], name, answers);
        if (answer)
            return check_answer(answer, engines[i], name, error);
    }
    error_set(error, ERROR_FAILED,
              "there is no container '%s'; for a rootless one, or under Kubernetes, give its id%s",
              name,
              answers->len ? answers->str : "\n  none of podman, docker and nerdctl is installed");
    return 0;
}

/* The first process is often only a script or an init that starts the server. */
static int with_most_threads(int first_pid)
{
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_append_val(pids, first_pid);
    Family *family = family_new(first_pid);
    family_list(family, pids);
    family_free(family);
    int best = first_pid;
    gint64 most = 0;
    for (guint i = 0; i < pids->len; i++) {
        int pid = g_array_index(pids, int, i);
        gint64 threads = task_read_status(pid, pid, "Threads");
        if (threads > most) {
            best = pid;
            most = threads;
        }
    }
    return best;
}

Target *target_in_container(const char *name, gboolean whole, GError **error)
{
    int pid = find_first_process(name, error);
    return pid ? target_open(whole ? pid : with_most_threads(pid), error) : NULL;
}
