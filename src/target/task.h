/* What /proc tells of one thread, without stopping it. A thread that vanishes is normal: the
 * readers then return FALSE. */
#pragma once

#include "model/futex.h"

typedef struct {
    char name[64]; /* raw bytes */
    char state;    /* R, S, D, T, t, Z... */
    int parent_pid, cpu;
    gint64 minor_faults, major_faults, user_ns, system_ns;
} TaskStat;

gboolean task_read_stat(int pid, int tid, TaskStat *stat);

typedef struct {
    gint64 running_ns, runnable_ns, timeslices;
} TaskSchedstat;

gboolean task_read_schedstat(int pid, int tid, TaskSchedstat *schedstat);

/* A numeric field of the status file, such as "TracerPid". -1 if it can't be read. */
gint64 task_read_status(int pid, int tid, const char *field);

typedef struct {
    gboolean running; /* or runnable; nothing else is then set */
    long number;      /* -1 when blocked outside a syscall */
    guint64 args[6], sp, pc;
} TaskSyscall;

/* Needs the right to ptrace. On failure errno says why. */
gboolean task_read_syscall(int pid, int tid, TaskSyscall *call);

/* Whether that syscall is a futex wait of any kind, restarted ones included, and on which word. */
gboolean task_futex_wait(int pid, int tid, const TaskSyscall *call, guint64 *address,
                         FutexCall *futex);
