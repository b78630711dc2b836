/* A read is the doubtful case: on a socket that the target accepted it waits for a request, and on
 * one that the target opened, for a reply. */
#include "collect/sleep_kind.h"

#include "arch/syscall_name.h"
#include "base/clock.h"
#include "os/task.h"

#include <stdio.h>
#include <string.h>

#define TCP_LISTEN 10
#define SURE_VOTES 3 /* a descriptor may have been reused by the time that it is looked at */
/* The tables of sockets are long on a busy host. They get this part of the time, after a start. */
#define COST_DIVISOR 200
#define FREE_COST_NS (40 * NS_PER_MS)

struct SleepKinds {
    Target *target;
    GHashTable *votes; /* StackId -> how many more of its sockets were clients' than were not */
    gint64 start_ns, cost_ns;
};

SleepKinds *sleep_kinds_new(Target *target)
{
    SleepKinds *kinds = g_new(SleepKinds, 1);
    *kinds = (SleepKinds){target, g_hash_table_new(NULL, NULL), clock_now_ns(), 0};
    return kinds;
}

void sleep_kinds_free(SleepKinds *kinds)
{
    g_hash_table_unref(kinds->votes);
    g_free(kinds);
}

static GStrv read_table(int pid, const char *name)
{
    g_autofree char *text = task_read_file(pid, pid, name);
    return g_strsplit(text ? text : "", "\n", -1);
}

/* Each gives 1 for a client's socket, -1 for one that was accepted, and 0 for one not listed. */
static int vote_on_tcp(int pid, const char *table, guint64 inode)
{
    g_auto(GStrv) lines = read_table(pid, table);
    g_autoptr(GHashTable) listening = g_hash_table_new(NULL, NULL);
    guint own_port = 0, port, state;
    for (char **line = lines; *line; line++) {
        guint64 listed;
        if (sscanf(*line, "%*s %*[0-9A-F]:%x %*s %x %*s %*s %*s %*s %*s %" G_GUINT64_FORMAT, &port,
                   &state, &listed) != 3)
            continue;
        if (state == TCP_LISTEN)
            g_hash_table_add(listening, GUINT_TO_POINTER(port));
        own_port = listed == inode ? port : own_port;
    }
    return !own_port ? 0 : g_hash_table_contains(listening, GUINT_TO_POINTER(own_port)) ? -1 : 1;
}

/* Only the server's end has a path. */
static int vote_on_unix(int pid, guint64 inode)
{
    g_auto(GStrv) lines = read_table(pid, "net/unix");
    for (char **line = lines; *line; line++) {
        guint64 listed;
        char path;
        int fields =
            sscanf(*line, "%*s %*s %*s %*s %*s %*s %" G_GUINT64_FORMAT " %c", &listed, &path);
        if (fields > 0 && listed == inode)
            return fields == 1 ? 1 : -1;
    }
    return 0;
}

static int vote_on(int pid, int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/fd/%d", pid, fd);
    g_autofree char *file = g_file_read_link(link, NULL);
    if (!file || !g_str_has_prefix(file, "socket:["))
        return file ? -1 : 0;
    guint64 inode = g_ascii_strtoull(file + strlen("socket:["), NULL, 10);
    int vote = vote_on_unix(pid, inode);
    vote = vote ? vote : vote_on_tcp(pid, "net/tcp", inode);
    vote = vote ? vote : vote_on_tcp(pid, "net/tcp6", inode);
    return vote ? vote : -1;
}

static gboolean awaits_reply(SleepKinds *kinds, const Sleep *sleep, gboolean polls)
{
    gpointer stack = GUINT_TO_POINTER(sleep->stack);
    int votes = GPOINTER_TO_INT(g_hash_table_lookup(kinds->votes, stack)), fd = (int)sleep->args[0];
    gint64 now_ns = clock_now_ns();
    if (ABS(votes) >= SURE_VOTES ||
        kinds->cost_ns > FREE_COST_NS + (now_ns - kinds->start_ns) / COST_DIVISOR)
        return votes > 0;
    /* A client library polls its one socket, to have a timeout. */
    if (polls && (sleep->args[1] != 1 ||
                  !target_read(kinds->target, sleep->pid, sleep->args[0], &fd, sizeof fd)))
        return FALSE;
    gint64 before_ns = clock_own_cpu_ns();
    votes += vote_on(sleep->pid, fd);
    g_hash_table_insert(kinds->votes, stack, GINT_TO_POINTER(votes));
    kinds->cost_ns += clock_own_cpu_ns() - before_ns;
    return votes > 0;
}

StretchState sleep_kinds_tell(SleepKinds *kinds, const Sleep *sleep)
{
    static const char *const output[] = {"write",     "writev",   "pwrite64",     "pwritev",
                                         "pwritev2",  "pread64",  "sendto",       "sendmsg",
                                         "sendmmsg",  "sendfile", "connect",      "fsync",
                                         "fdatasync", "msgsnd",   "mq_timedsend", NULL};
    static const char *const input[] = {"read", "readv", "recvfrom", "recvmsg", "recvmmsg", NULL};
    const char *name = sleep->syscall >= 0 ? syscall_name_of(sleep->syscall) : "";
    if (sleep->on_disk || g_strv_contains(output, name))
        return STRETCH_IO;
    gboolean polls = g_str_equal(name, "poll") || g_str_equal(name, "ppoll");
    return !sleep->endless && sleep->stack != STACK_NONE &&
                   (polls || g_strv_contains(input, name)) && awaits_reply(kinds, sleep, polls)
               ? STRETCH_IO
               : STRETCH_IDLE;
}
