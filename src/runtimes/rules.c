#include "runtimes/rules.h"

#include <fnmatch.h>
#include <string.h>

#define LOCKS(patterns, owner, ...)                                                                \
    {                                                                                              \
        .functions = patterns, .runtime = owner, .kind = __VA_ARGS__                               \
    }
#define PER_THREAD .scope = SCOPE_THREAD

/* The first match wins, so what is built on another lock stands above it. A rule lists both the
 * waiting and the waking functions. */
static const LockRule rules[] = {
    LOCKS("take_gil|drop_gil", "cpython", KIND_MUTEX, .scope = SCOPE_PROCESS, .name = "GIL"),

    /* Allocators come early: any other runtime may call them. */
    LOCKS("*malloc_mutex_lock*", "jemalloc", KIND_MALLOC, .name = "jemalloc lock"),
    LOCKS("tcmalloc::*", "tcmalloc", KIND_MALLOC, .name = "tcmalloc lock"),
    LOCKS("malloc|calloc|realloc|free|cfree|memalign|posix_memalign|aligned_alloc|malloc_trim|"
          "mallinfo*|libc_malloc*|libc_calloc|libc_realloc|libc_free|libc_memalign|int_malloc|"
          "int_free*|int_realloc|mid_memalign|arena_get*|reused_arena|tcache_*|operator new*|"
          "operator delete*",
          "glibc", KIND_MALLOC),

    LOCKS("absl::*Mutex::Trans", "abseil", KIND_MUTEX, PER_THREAD),
    LOCKS("absl::*CondVar::*|absl::*Mutex::Await*|absl::*Mutex::*LockWhen*|absl::*Notification::*|"
          "absl::*BlockingCounter::*",
          "abseil", KIND_CONDVAR, PER_THREAD),
    LOCKS("absl::*Mutex::*", "abseil", KIND_MUTEX, PER_THREAD),
    LOCKS("absl::*SpinLock::*", "abseil", KIND_MUTEX),

    LOCKS("*parking_lot::raw_mutex::*", "parking_lot", KIND_MUTEX, PER_THREAD),
    LOCKS("*parking_lot::raw_rwlock::*", "parking_lot", KIND_RWLOCK, PER_THREAD),
    LOCKS("parking_lot::condvar::*", "parking_lot", KIND_CONDVAR, PER_THREAD),

    LOCKS("std::sys*Mutex::lock*|std::sys*Mutex::wake|std::sys*Mutex::unlock", "rust", KIND_MUTEX),
    LOCKS("std::sys*RwLock::write_contended", "rust", KIND_RWLOCK, .offset_bytes = 4),
    LOCKS("std::sys*RwLock::read_contended", "rust", KIND_RWLOCK),
    LOCKS("std::sys*Condvar::*|std::sync::*Condvar::*", "rust", KIND_CONDVAR),
    LOCKS("std::thread::park*|std::sys*Parker::*", "rust", KIND_UNKNOWN, .idle = TRUE),

    /* ssux_lock is a mutex for the writer, followed by a word that counts the readers. */
    LOCKS("ssux_lock_impl*::wr_wait", "innodb", KIND_RWLOCK, .offset_bytes = 4),
    LOCKS("ssux_lock_impl*::rd_*", "innodb", KIND_RWLOCK),
    LOCKS("srw_mutex_impl*::*", "innodb", KIND_MUTEX),

    LOCKS("folly::SharedMutex*", "folly", KIND_RWLOCK),

    LOCKS("ObjectMonitor::enter|ObjectMonitor::EnterI|ObjectMonitor::ReenterI|ObjectMonitor::exit|"
          "ObjectMonitor::ExitEpilog",
          "jvm", KIND_MUTEX, PER_THREAD, .name = "Java monitors (synchronized)"),
    LOCKS("ObjectMonitor::wait|JVM_MonitorWait", "jvm", KIND_CONDVAR, PER_THREAD,
          .name = "Java Object.wait"),
    LOCKS("Parker::park|Parker::unpark|Unsafe_Park", "jvm", KIND_CONDVAR, PER_THREAD,
          .name = "Java LockSupport.park"),

    LOCKS("runtime.lock2|runtime.unlock2*", "go", KIND_MUTEX, PER_THREAD,
          .name = "Go runtime locks"),
    LOCKS("runtime.futex*", "go", KIND_UNKNOWN, PER_THREAD, .name = "Go scheduler", .idle = TRUE),

    LOCKS("tz_convert|tzset*|localtime*|gmtime*|mktime*|timegm|ctime*|strftime*", "glibc",
          KIND_LIBC, .name = "time zone lock"),
    LOCKS("dl_*|dlopen*|dlmopen|dlclose|dlsym*|dlvsym|dladdr*|dlerror_run", "glibc", KIND_LIBC,
          .name = "loader lock"),
    LOCKS("random|random_r|rand|srandom", "glibc", KIND_LIBC, .name = "rand() lock"),
    LOCKS("syslog*|vsyslog*", "glibc", KIND_LIBC, .name = "syslog lock"),
    LOCKS("fopen*|fclose|IO_link_in|IO_un_link|IO_flush_all*", "glibc", KIND_LIBC,
          .name = "stdio lock (opening and closing)"),
    LOCKS("IO_*|*printf*|*scanf*|puts|fputs|fputc|putc|putchar|fwrite|fread|fgets|fgetc|getc|"
          "getline|getdelim|fflush|fseek*|ftell*|flockfile|funlockfile|lockfile|unlockfile",
          "glibc", KIND_LIBC, .name = "stdio stream"),

    /* C++'s std::mutex, shared_mutex and condition_variable are these. */
    LOCKS("pthread_mutex_*|mtx_*|lll_lock_wait|lll_mutex_*|futex_lock_pi*|gthread_*mutex_*",
          "glibc", KIND_MUTEX),
    LOCKS("pthread_rwlock_*|glibcxx_rwlock_*", "glibc", KIND_RWLOCK),
    LOCKS("pthread_cond_*|cnd_*|std::condition_variable::*", "glibc", KIND_CONDVAR),
    LOCKS("sem_*wait|sem_post|new_sem_*", "glibc", KIND_SEMAPHORE),
    LOCKS("pthread_*join*|thrd_join|std::thread::join", "glibc", KIND_JOIN),
    LOCKS("pthread_barrier_*", "glibc", KIND_BARRIER),
    LOCKS("gomp_*barrier_wait*", "openmp", KIND_BARRIER),
    LOCKS("pthread_once*|cxa_guard_*", "glibc", KIND_LIBC, .name = "one-time initialisation"),
    LOCKS("std::__atomic_futex_unsigned*|std::__atomic_wait*|std::__detail::__platform_wait*",
          "c++", KIND_UNKNOWN, .idle = TRUE),
    LOCKS("g_mutex_*", "glib", KIND_MUTEX),
    LOCKS("g_cond_*", "glib", KIND_CONDVAR),
    LOCKS("lll_lock_wait_private|lll_lock_wake_private", "glibc", KIND_LIBC),
};

#define NO_RULE G_N_ELEMENTS(rules)

static const struct {
    const char *runtime;
    const char *modules; /* globs */
    const char *caveat;
} hosts[] = {
    {"jvm", "libjvm.so",
     "This is a JVM. A futex trace shows how long threads wait to enter synchronized blocks, but "
     "not the object or the Java frames, and java.util.concurrent locks look like idle waits. "
     "Flight Recorder's monitor and park events show those."},
    {"go", "",
     "This is a Go program. A goroutine waits for a sync.Mutex or a channel without a futex, so "
     "only the runtime's own locks show here. Go's mutex and block profiles show the rest."},
    {"cpython", "python|python[23]*|libpython[23]*",
     "This process has CPython in it. A futex trace shows the waiting for the GIL, but not Python "
     "frames, and "
     "threading.Lock is a semaphore, which is listed with the idle waits."},
    {"innodb", "mariadbd|mysqld", NULL},
    {"musl", "ld-musl-*|libc.musl-*", NULL},
    {"abseil", "",
     "An abseil Mutex puts each thread to sleep on a word of its own, so its rows are call sites: "
     "one lock may be several rows, and one row several locks."},
    {"parking_lot", "",
     "parking_lot puts each thread to sleep on a word of its own, so its rows are call sites: "
     "one lock may be several rows, and one row several locks."},
};

struct RuleCache {
    char **globs[G_N_ELEMENTS(rules)];
    GHashTable *matches; /* interned function -> index of its first rule */
};

RuleCache *rules_new(void)
{
    RuleCache *runtimes = g_new0(RuleCache, 1);
    for (guint i = 0; i < G_N_ELEMENTS(rules); i++)
        runtimes->globs[i] = g_strsplit(rules[i].functions, "|", -1);
    runtimes->matches = g_hash_table_new(NULL, NULL);
    return runtimes;
}

void rules_free(RuleCache *runtimes)
{
    for (guint i = 0; i < G_N_ELEMENTS(rules); i++)
        g_strfreev(runtimes->globs[i]);
    g_hash_table_unref(runtimes->matches);
    g_free(runtimes);
}

static gboolean matches_any(char **globs, const char *text)
{
    for (; *globs; globs++)
        if (fnmatch(*globs, text, 0) == 0)
            return TRUE;
    return FALSE;
}

/* glibc has many names for one function: malloc, __libc_malloc, __GI___libc_malloc. */
static const char *without_decoration(const char *function)
{
    if (g_str_has_prefix(function, "__GI_"))
        function += strlen("__GI_");
    return function + strspn(function, "_");
}

static guint first_rule_for(RuleCache *runtimes, const char *function)
{
    gpointer known;
    if (g_hash_table_lookup_extended(runtimes->matches, function, NULL, &known))
        return GPOINTER_TO_UINT(known);
    guint i = 0;
    while (i < NO_RULE && !matches_any(runtimes->globs[i], without_decoration(function)))
        i++;
    g_hash_table_insert(runtimes->matches, (gpointer)function, GUINT_TO_POINTER(i));
    return i;
}

const LockRule *rules_match(RuleCache *runtimes, const Stack *stack, int callsite)
{
    guint best = NO_RULE, end = callsite < 0 ? stack->depth_frames : (guint)callsite;
    for (guint i = 0; i < end; i++)
        if (stack->frames[i].function)
            best = MIN(best, first_rule_for(runtimes, stack->frames[i].function));
    return best == NO_RULE ? NULL : &rules[best];
}

const char *rules_of_module(const char *path)
{
    /* Debian keeps musl's libc.so in a directory of its own. */
    if (g_str_has_suffix(path, "-musl/libc.so"))
        return "musl";
    g_autofree char *name = g_path_get_basename(path);
    for (guint i = 0; i < G_N_ELEMENTS(hosts); i++) {
        g_auto(GStrv) globs = g_strsplit(hosts[i].modules, "|", -1);
        if (matches_any(globs, name))
            return hosts[i].runtime;
    }
    return NULL;
}

const char *rules_caveat(const char *runtime)
{
    for (guint i = 0; i < G_N_ELEMENTS(hosts); i++)
        if (g_strcmp0(runtime, hosts[i].runtime) == 0)
            return hosts[i].caveat;
    return NULL;
}

const LockRule *rules_gil(void)
{
    return &rules[0];
}
