#include "runtimes/callsite.h"

#include "runtimes/allocators.h"

#include <string.h>

/* Each list ends with NULL. */

static const char *const runtime_modules[] = {
    "libc.so",  "libc-2.",  "libc.musl", "libpthread",  "libdl.so",    "libdl-2.",
    "librt.so", "librt-2.", "ld-linux",  "ld-2.",       "ld-musl",     "libstdc++",
    "libc++",   "libgcc_s", "libstd-",   "libjemalloc", "libtcmalloc", "libmimalloc",
    "libabsl_", "libasan",  "libtsan",   "libgomp",     "liburing",    "libaio",
    "libomp",   "libtbb",   "[vdso]",    "linux-vdso",  "[kernel",     NULL};

/* Parts of source paths, for code that is inlined or linked statically. */
static const char *const runtime_files[] = {
    "/include/c++/",    "-linux-gnu/c++/",   "/sysdeps/",
    "/nptl/",           "/libio/",           "library/std/src",
    "library/core/src", "library/alloc/src", "/absl/synchronization/",
    "/parking_lot",     "/lock_api",         NULL};

static const char *const runtime_prefixes[] = {
    /* C libraries; two underscores are reserved for them */
    "__", "_IO_", "_dl_", "_int_", "_L_", "pthread_", "futex_", "lll_", "do_futex_wait",
    "arena_get", "tcache_", "malloc_", "je_", "_rjem_", "tc_", "tcmalloc::",
    /* C++ */
    "std::", "operator new", "operator delete", "absl::", "AbslInternal",
    "boost::detail::", "tbb::detail::", "base::internal::SpinLock", "GOMP_", "gomp_",
    /* Rust */
    "core::ptr::", "core::ops::", "core::mem::", "core::sync::", "core::panic::", "alloc::alloc::",
    "alloc::boxed::", "alloc::raw_vec::", "alloc::sync::", "alloc::vec::", "parking_lot",
    "lock_api::",
    /* InnoDB and MariaDB */
    "srw_mutex_impl", "ssux_lock_impl", "srw_lock_", "sux_lock", "psi_mutex_", "psi_cond_",
    "psi_rwlock_", "inline_mysql_",
    /* PostgreSQL */
    "PGSemaphore", "LWLock", "WaitEventSetWait", "WaitLatch", "SetLatch", "WakeupOtherProc",
    "ProcSleep", "ProcWakeup", "ProcLockWakeup", "ProcReleaseLocks", "ProcWaitForSignal",
    "ProcSendSignal", "WaitOnLock", "CleanUpLock", "LockAcquire", "LockRelease", "LockBuffer",
    "UnlockReleaseBuffer", "LockTuple", "UnlockTuple", "LockRelation", "UnlockRelation",
    "XactLockTableWait", "ResourceOwnerRelease",
    /* HotSpot, Go and CPython */
    "os::Platform", "PlatformEvent::", "PlatformMonitor::", "Parker::", "ObjectMonitor::",
    "ObjectSynchronizer::", "runtime.", "runtime/internal/", "internal/runtime/", "sync.",
    "internal/sync.", "internal/poll.", "take_gil", "drop_gil", "PyCOND_", "PyThread_", NULL};

/* libc's exports, for static programs and for dumps that give no module. */
static const char *const runtime_names[] = {"syscall",
                                            "sccp",
                                            "futex",
                                            "clone",
                                            "clone3",
                                            "start_thread",
                                            "_start",
                                            "malloc",
                                            "calloc",
                                            "realloc",
                                            "free",
                                            "cfree",
                                            "memalign",
                                            "posix_memalign",
                                            "aligned_alloc",
                                            "sysmalloc",
                                            "sem_wait",
                                            "sem_timedwait",
                                            "sem_clockwait",
                                            "sem_post",
                                            "mtx_lock",
                                            "mtx_timedlock",
                                            "mtx_unlock",
                                            "cnd_wait",
                                            "cnd_timedwait",
                                            "cnd_signal",
                                            "cnd_broadcast",
                                            "thrd_join",
                                            "printf",
                                            "fprintf",
                                            "vfprintf",
                                            "puts",
                                            "fputs",
                                            "fputc",
                                            "putc",
                                            "fwrite",
                                            "fread",
                                            "fgets",
                                            "fflush",
                                            "flockfile",
                                            "funlockfile",
                                            "localtime",
                                            "localtime_r",
                                            "gmtime",
                                            "gmtime_r",
                                            "mktime",
                                            "tzset",
                                            "dlopen",
                                            "dlclose",
                                            "dlsym",
                                            "dl_iterate_phdr",
                                            "nanosleep",
                                            "clock_nanosleep",
                                            "usleep",
                                            "sleep",
                                            "read",
                                            "write",
                                            "poll",
                                            "ppoll",
                                            "select",
                                            "epoll_wait",
                                            "epoll_pwait",
                                            "accept",
                                            "accept4",
                                            "recv",
                                            "recvfrom",
                                            "recvmsg",
                                            "send",
                                            "sendto",
                                            "sendmsg",
                                            "sigwait",
                                            "sigtimedwait",
                                            "pause",
                                            "<signal handler called>",
                                            NULL};

/* A program's own thin layer over a lock. These three lists ignore case. */
static const char *const wrapper_methods[] = {
    "lock",          "unlock",   "try_lock",  "trylock",    "lock_shared",
    "unlock_shared", "readlock", "writelock", "readunlock", "writeunlock",
    "rdlock",        "wrlock",   NULL};
static const char *const wrapper_class_endings[] = {
    "mutex",      "mutexlock",  "rwlock",      "spinlock", "readlock",  "writelock",   "lockguard",
    "lock_guard", "scopedlock", "scoped_lock", "condvar",  "semaphore", "mutexlocker", NULL};
static const char *const wrapper_endings[] = {"mutex_lock",
                                              "mutex_unlock",
                                              "mutex_acquire",
                                              "mutex_release",
                                              "mutex_enter",
                                              "mutex_exit",
                                              "mutex_lock_slowpath",
                                              "mutex_unlock_slowpath",
                                              "cond_wait",
                                              "cond_timedwait",
                                              "cond_wait_until",
                                              "cond_signal",
                                              "cond_broadcast",
                                              "_rdlock",
                                              "_wrlock",
                                              "rw_pr_unlock",
                                              "rwlock_unlock",
                                              NULL};

/* What thread libraries put between the C library and a thread's real work. */
static const char *const trampolines[] = {"start",
                                          "libc_start_main_stage2",
                                          "thread_start",
                                          "execute_native_thread_routine",
                                          "thread_proxy",
                                          "g_thread_proxy",
                                          "thread_native_entry",
                                          "Thread::call_run",
                                          "ThreadJavaMain",
                                          "pfs_spawn_thread",
                                          "spawn_thread_internal",
                                          "pythread_wrapper",
                                          NULL};

static gboolean starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (**prefixes == *text && g_str_has_prefix(text, *prefixes))
            return TRUE;
    return FALSE;
}

static gboolean contains_any(const char *text, const char *const *parts)
{
    for (; *parts; parts++)
        if (strstr(text, *parts))
            return TRUE;
    return FALSE;
}

static gboolean ends_with_any(const char *text, gsize length, const char *const *endings)
{
    for (; *endings; endings++) {
        gsize wanted = strlen(*endings);
        if (wanted <= length && g_ascii_strncasecmp(text + length - wanted, *endings, wanted) == 0)
            return TRUE;
    }
    return FALSE;
}

static gboolean is_runtime(const Stack *stack, const Frame *frame)
{
    if (rules_is_machinery(stack, frame))
        return TRUE;
    if (frame->language)
        return FALSE;
    if (frame->module) {
        const char *slash = strrchr(frame->module, '/');
        if (starts_with_any(slash ? slash + 1 : frame->module, runtime_modules))
            return TRUE;
    }
    if (frame->file && contains_any(frame->file, runtime_files))
        return TRUE;
    /* PostgreSQL exports all but its static functions, so their callers say more than they do. */
    if (!frame->function)
        return frame->module && g_str_has_suffix(frame->module, "/bin/postgres");
    /* Rust writes a trait's method as <Type as Trait>::method. */
    return starts_with_any(frame->function + (frame->function[0] == '<'), runtime_prefixes) ||
           g_strv_contains(runtime_names, frame->function);
}

static gboolean is_wrapper(const char *function)
{
    const char *scope_end = g_strrstr(function, "::");
    if (!scope_end)
        return ends_with_any(function, strlen(function), wrapper_endings);
    for (const char *const *method = wrapper_methods; *method; method++)
        if (g_ascii_strcasecmp(scope_end + 2, *method) == 0)
            return TRUE;
    return ends_with_any(function, scope_end - function, wrapper_class_endings);
}

/* What makes a raw futex call is the inside of a lock. Without its name there is only this. */
static gboolean is_unnamed_wrapper(const Stack *stack, guint index)
{
    return index == 1 && g_strcmp0(stack->frames[0].function, "syscall") == 0;
}

int callsite_next_index(const Stack *stack, guint from)
{
    for (guint i = MAX(from, allocators_depth(stack)); i < stack->depth_frames; i++) {
        const Frame *frame = &stack->frames[i];
        if (!frame->wrapper && !is_runtime(stack, frame) &&
            (frame->function ? !is_wrapper(frame->function) : !is_unnamed_wrapper(stack, i)))
            return (int)i;
    }
    return -1;
}

int callsite_named_index(const Stack *stack)
{
    int index = callsite_next_index(stack, 0);
    while (index >= 0 && !stack->frames[index].function)
        index = callsite_next_index(stack, index + 1);
    return index;
}

int callsite_index(const Stack *stack)
{
    int index = callsite_next_index(stack, 0);
    /* Failing all else, the outermost wrapper. */
    for (int i = (int)stack->depth_frames - 1; index < 0 && i >= 0; i--)
        index = is_runtime(stack, &stack->frames[i]) ? -1 : i;
    return index;
}

static gboolean is_trampoline(const Frame *frame)
{
    return frame->function && g_strv_contains(trampolines, frame->function);
}

static gboolean is_root(const Frame *frame)
{
    static const char *const roots[] = {"main",   "start_thread", "clone",  "__clone",
                                        "clone3", "__clone3",     "_start", NULL};
    return frame->function && g_strv_contains(roots, frame->function);
}

/* A stripped program's _start has no name, but only it calls __libc_start_main. */
static gboolean is_unnamed_start(const Stack *stack, int index)
{
    const char *callee = index > 0 ? stack->frames[index - 1].function : NULL;
    return !stack->frames[index].function && callee && strstr(callee, "libc_start_main");
}

/* Rust's main is called by the runtime, which a generated C main starts. */
static gboolean is_generated_main(const Stack *stack, int index)
{
    const char *callee = index > 0 ? stack->frames[index - 1].function : NULL;
    return callee && g_str_has_prefix(callee, "std::rt::lang_start");
}

int callsite_entry_index(const Stack *stack)
{
    int outermost = (int)stack->depth_frames - 1;
    if (outermost < 0 || (stack->cut && !is_root(&stack->frames[outermost])))
        return -1;
    for (int i = outermost; i >= 0; i--)
        if (!is_runtime(stack, &stack->frames[i]) && !is_trampoline(&stack->frames[i]) &&
            !is_unnamed_start(stack, i) && !is_generated_main(stack, i))
            return i;
    /* A thread of the runtime's own. */
    int entry = outermost;
    while (entry > 0 && is_root(&stack->frames[entry]))
        entry--;
    return entry;
}
