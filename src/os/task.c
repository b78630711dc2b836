#include "os/task.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Fields of the stat file, numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
    STAT_USER_TICKS = 14,
    STAT_SYSTEM_TICKS = 15,
    STAT_START_TICKS = 22,
    STAT_CPU = 39,
};

int task_open(int pid, int tid, const char *name)
{
    char path[96];
    g_snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static gboolean read_text(int pid, int tid, const char *name, char *text, gsize capacity_bytes)
{
    int fd = task_open(pid, tid, name);
    if (fd < 0)
        return FALSE;
    gssize bytes = read(fd, text, capacity_bytes - 1);
    int failure = bytes < 0 ? errno : ESRCH;
    close(fd);
    if (bytes <= 0) {
        errno = failure;
        return FALSE;
    }
    text[bytes] = '\0';
    return TRUE;
}

static gboolean parse_stat(const char *text, TaskStat *stat)
{
    /* A name may hold parentheses, spaces and newlines. Nothing after it does. */
    const char *before = strchr(text, '('), *after = strrchr(text, ')');
    if (!before || !after || after < before || after[1] != ' ' || !after[2])
        return FALSE;
    g_strlcpy(stat->name, before + 1, MIN(sizeof stat->name, (gsize)(after - before)));
    stat->state = after[2];

    gint64 fields[STAT_CPU + 1];
    const char *cursor = after + 3;
    for (int i = STAT_PARENT; i <= STAT_CPU; i++) {
        char *end;
        fields[i] = (gint64)strtoull(cursor, &end, 10);
        if (end == cursor)
            return FALSE;
        cursor = end;
    }
    gint64 tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
    stat->parent_pid = (int)fields[STAT_PARENT];
    stat->cpu = (int)fields[STAT_CPU];
    stat->minor_faults = fields[STAT_MINOR_FAULTS];
    stat->major_faults = fields[STAT_MAJOR_FAULTS];
    stat->user_ns = fields[STAT_USER_TICKS] * tick_ns;
    stat->system_ns = fields[STAT_SYSTEM_TICKS] * tick_ns;
    stat->born_ns = fields[STAT_START_TICKS] * tick_ns;
    return TRUE;
}

gboolean task_read_stat(int pid, int tid, TaskStat *stat)
{
    char text[1024];
    return read_text(pid, tid, "stat", text, sizeof text) && parse_stat(text, stat);
}

gboolean task_read_process_stat(int pid, TaskStat *stat)
{
    g_autofree char *text = task_read_file(pid, pid, "../../stat");
    return text && parse_stat(text, stat);
}

gboolean task_read_schedstat(int pid, int tid, TaskSchedstat *schedstat)
{
    char text[128];
    return read_text(pid, tid, "schedstat", text, sizeof text) &&
           sscanf(text, "%ld %ld %ld", &schedstat->running_ns, &schedstat->runnable_ns,
                  &schedstat->timeslices) == 3;
}

char *task_read_file(int pid, int tid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/%s", pid, tid, name);
    g_autofree char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return g_strdup(text); /* gcc 12 takes the original, once inlined, for a dangling pointer */
}

/* The thread's name comes first, but the kernel escapes its newlines. */
char *task_status_text(int pid, int tid, const char *field)
{
    g_autofree char *label = g_strdup_printf("\n%s:", field);
    g_autofree char *text = task_read_file(pid, tid, "status");
    const char *found = text ? strstr(text, label) : NULL;
    if (!found)
        return NULL;
    found += strlen(label);
    return g_strndup(found, strcspn(found, "\n"));
}

gint64 task_read_status(int pid, int tid, const char *field)
{
    g_autofree char *line = task_status_text(pid, tid, field);
    return line ? g_ascii_strtoll(line, NULL, 10) : -1;
}

guint64 task_status_mask(int pid, int tid, const char *field)
{
    g_autofree char *line = task_status_text(pid, tid, field);
    return line ? g_ascii_strtoull(line, NULL, 16) : 0;
}

int task_inner_tid(int pid, int tid)
{
    g_autofree char *line = task_status_text(pid, tid, "NSpid");
    const char *last = line ? strrchr(line, '\t') : NULL;
    if (last)
        return (int)g_ascii_strtoll(last, NULL, 10);
    return task_alive(pid, tid) ? tid : 0; /* a kernel without PID namespaces */
}

gboolean task_parse_syscall(const char *text, TaskSyscall *call)
{
    *call = (TaskSyscall){.running = g_str_has_prefix(text, "running")};
    if (call->running)
        return TRUE;
    if (text[0] == '-')
        return sscanf(text, "%ld %lx %lx", &call->number, &call->sp, &call->pc) == 3;
    guint64 *args = call->args;
    return sscanf(text, "%ld %lx %lx %lx %lx %lx %lx %lx %lx", &call->number, &args[0], &args[1],
                  &args[2], &args[3], &args[4], &args[5], &call->sp, &call->pc) == 9;
}

gboolean task_read_syscall(int pid, int tid, TaskSyscall *call)
{
    char text[256];
    if (!read_text(pid, tid, "syscall", text, sizeof text))
        return FALSE;
    errno = EINVAL;
    return task_parse_syscall(text, call);
}

/* restart_syscall keeps the registers of the call that it resumes, which may as well be a sleep or
 * a poll. The kernel function that the thread sleeps in tells them apart. */
static gboolean restarts_futex(int pid, int tid, const TaskSyscall *call)
{
    char function[128];
    if (futex_role_of(call->args[1]) != FUTEX_ROLE_WAIT || call->args[1] >> 9 ||
        call->args[0] < 4096)
        return FALSE;
    if (read_text(pid, tid, "wchan", function, sizeof function) && !g_str_equal(function, "0"))
        return strstr(function, "futex") != NULL;
    return call->args[1] >= FUTEX_PRIVATE_FLAG;
}

gboolean task_futex_wait(int pid, int tid, const TaskSyscall *call, guint64 *address,
                         FutexCall *futex)
{
    if (call->running)
        return FALSE;
    gboolean restarted = call->number == SYS_restart_syscall && restarts_futex(pid, tid, call);
    struct futex_meaning wait =
        futex_decode(restarted ? SYS_futex : call->number, (const __u64 *)call->args);
    struct futex_entry first;
    if (wait.listed && task_read_memory(tid, wait.address, &first, sizeof first) == sizeof first)
        futex_decode_entry(&wait, &first);
    *address = wait.address;
    *futex = futex_call_of(wait.op, wait.value, FALSE);
    return wait.role == FUTEX_ROLE_WAIT && !wait.listed;
}

gboolean task_alive(int pid, int tid)
{
    TaskStat stat;
    return task_read_stat(pid, tid, &stat) && stat.state != 'Z' && stat.state != 'X';
}

GArray *task_list(int pid)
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

int task_live_tid(int pid)
{
    if (task_alive(pid, pid))
        return pid;
    g_autoptr(GArray) tids = task_list(pid);
    for (guint i = 0; i < tids->len; i++)
        if (task_alive(pid, g_array_index(tids, int, i)))
            return g_array_index(tids, int, i);
    return 0;
}

gsize task_read_memory(int tid, guint64 address, void *into, gsize bytes)
{
    struct iovec local = {into, bytes}, remote = {GSIZE_TO_POINTER(address), bytes};
    gssize copied = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    return MAX(copied, 0);
}
