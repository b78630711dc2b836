/* What /proc tells of one thread, without stopping it. A thread that vanishes is normal: the
 * readers then return FALSE. */
#pragma once

#include "model/futex.h"

typedef struct {
    char name[64]; /* raw bytes */
    char state;    /* R, S, D, T, t, Z... */
    int parent_pid, cpu;
    gint64 minor_faults, major_faults, user_ns, system_ns;
    gint64 born_ns; /* by CLOCK_BOOTTIME, to a clock tick */
} TaskStat;

gboolean task_read_stat(int pid, int tid, TaskStat *stat);
gboolean task_read_process_stat(int pid, TaskStat *stat); /* with the sums of all its threads */

typedef struct {
    gint64 running_ns, runnable_ns, timeslices;
} TaskSchedstat;

gboolean task_read_schedstat(int pid, int tid, TaskSchedstat *schedstat);

/* A field of the status file: a number such as "TracerPid" (-1 if it can't be read), a mask such as
 * "SigBlk" (0), or the rest of its line (NULL; the caller frees it). */
gint64 task_read_status(int pid, int tid, const char *field);
guint64 task_status_mask(int pid, int tid, const char *field);
char *task_status_text(int pid, int tid, const char *field);

/* All of /proc/PID/task/TID/NAME, or NULL. The caller frees it. */
char *task_read_file(int pid, int tid, const char *name);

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

/* Half of task_read_syscall, for callers that keep the file open. */
gboolean task_parse_syscall(const char *text, TaskSyscall *call);

/* Opens /proc/PID/task/TID/NAME for reading; -1 and errno on failure. */
int task_open(int pid, int tid, const char *name);

/* Whether the thread exists and has not exited. */
gboolean task_alive(int pid, int tid);

/* The tids (int) that /proc lists for a process, an exited main thread included. */
GArray *task_list(int pid);

/* A thread through which the process's memory and files can be reached: its main thread, unless
 * that has exited while others go on. 0 if the process is gone. */
int task_live_tid(int pid);

/* The tid as the thread itself knows it, in its own PID namespace. 0 if it is gone. */
int task_inner_tid(int pid, int tid);

/* Reads memory through a live thread. Returns how many bytes came before the first hole. */
gsize task_read_memory(int tid, guint64 address, void *into, gsize bytes);
