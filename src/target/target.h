/* The process under investigation: a live one, held by a pidfd so that a reused pid is never
 * mistaken for it, or one in a core file. Every live pid and tid in whylock is as whylock's own PID
 * namespace numbers it. */
#pragma once

#include "model/futex.h"
#include "target/core.h"

typedef struct Target Target;

/* Errors name the cause: no such pid, a thread id, a 32-bit process, whylock itself. */
Target *target_open(int pid, GError **error);

/* The one process whose command line holds the text, leaving out whylock and its ancestors. */
Target *target_match(const char *text, GError **error);

/* The process with the most threads in a container or, if all are wanted, its first one. */
Target *target_in_container(const char *name, gboolean whole, GError **error);

/* Forks a child that waits before exec, so that a tracer can be ready for its first instruction.
 * `user` may be NULL. */
Target *target_launch(char **argv, const char *user, gboolean stdout_to_stderr, GError **error);

Target *target_open_core(const CoreSearch *search, GError **error);
Core *target_core(const Target *target); /* NULL for a live one */

/* Ends a launched command that still runs. An attached process is left alone. */
void target_free(Target *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Target, target_free)

/* Lets a launched command go, and returns once it has exec'd. Does nothing for an attached one. */
gboolean target_release(Target *target, GError **error);

/* Sends a launched command SIGTERM if it still runs, reaps it, and returns its exit status, 128 + N
 * for signal N. Returns -1, and does nothing, for an attached process. */
int target_finish(Target *target);

int target_pid(const Target *target);
int target_pidfd(const Target *target); /* readable once the process has exited */
gboolean target_launched(const Target *target);
gboolean target_exited(const Target *target);

/* The interned name of the program, which stays known after it exits. */
const char *target_command(Target *target);

/* --children: the target's descendants count as part of it. */
void target_follow_children(Target *target);
void target_follow_workers(Target *target); /* the same, if they are found to do its work */
gboolean target_follows_children(const Target *target);

/* Without --children, a sentence for the report once the target has been seen to have any; else
 * NULL. Call it now and then while the target runs: it looks five times a second at most. */
const char *target_children_hint(Target *target);

/* The live pids (int) that make up the target, its own first. The caller frees the array. */
GArray *target_processes(Target *target);

typedef struct {
    int pid, tid;
} ThreadId;

/* The live threads (ThreadId) of those processes. The caller frees the array. */
GArray *target_threads(Target *target);

/* Reads memory of one of those processes without stopping it. All or nothing. */
gboolean target_read(Target *target, int pid, guint64 address, void *into, gsize bytes);

/* For work on a sample, which any read since its time serves as well as a new one. Until this is
 * called with 0, a small read may give what one at since_ns or later gave. Returns the old value.
 */
gint64 target_reuse_reads(Target *target, gint64 since_ns);

/* What a thread is doing, and whether that is a futex wait: see os/task.h. */
gboolean target_thread_call(Target *target, ThreadId thread, TaskSyscall *call);
gboolean target_futex_wait(Target *target, ThreadId thread, const TaskSyscall *call,
                           guint64 *address, FutexCall *futex);

/* Interned. NULL if it is gone, and in a core, which keeps no names. */
const char *target_thread_name(Target *target, ThreadId thread);

/* A process's Mapping array, the path of its program, and a path to its root directory. The caller
 * frees each; the first two may be NULL. */
GArray *target_maps(Target *target, int pid);
char *target_program(Target *target, int pid);
char *target_root(Target *target, int pid);

/* A new descriptor of the very file that is mapped, or -1. */
int target_open_mapping(Target *target, int pid, const Mapping *mapping);

/* With --children, the one key for a word in shared memory, wherever each process maps it. */
Resource target_futex_key(Target *target, int pid, guint64 address);

/* Turns a tid that the process stored in its own PID namespace into ours. 0 if no thread has it. */
int target_outer_tid(Target *target, int pid, int inner_tid);

/* The same, with the thread's process, which under --children may be another than `pid`. In a PID
 * namespace, a thread that began within the last moments may not be found yet. */
ThreadId target_find_thread(Target *target, int pid, int inner_tid);
