// `hung FORM` hangs for good, and `hung FORM slow` comes as near to that as a program can whose
// threads may still go on. It says "ready" once those threads are asleep. An idle pool stands by.
#include "truth.h"

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <fcntl.h>
#include <future>
#include <link.h>
#include <malloc.h>
#include <map>
#include <mutex>
#include <semaphore.h>
#include <shared_mutex>
#include <string>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <thread>

#define NAMED extern "C" __attribute__((noinline))

static bool slow;
static volatile int sink; // keeps calls from being tail calls

// In shared memory, so that children use it too.
static struct Stage {
    std::atomic<int> step, sleepers[8], count;
    pthread_mutex_t first, second;
} * stage;

static void reach(int step)
{
    stage->step = step;
}

static void await(int step)
{
    while (stage->step < step)
        truth_sleep_us(1000);
}

// The caller is about to sleep for good.
static void last_words()
{
    static thread_local int said;
    if (said != gettid())
        stage->sleepers[stage->count++] = said = gettid();
}

// Sleeps in a way that could end at any time.
NAMED void dawdle()
{
    last_words();
    while (!sink)
        pause();
}

static void await_sleep(int tid)
{
    char path[64], text[16] = "";
    snprintf(path, sizeof path, "/proc/%d/syscall", tid);
    for (int number = -1; number < 0 || number == SYS_clock_nanosleep; truth_sleep_us(1000)) {
        int fd = open(path, O_RDONLY);
        number = read(fd, text, sizeof text - 1) > 0 && text[0] != 'r' ? atoi(text) : -1;
        close(fd);
    }
}

static void await_sleepers(int count)
{
    for (int i = 0; i < count; i++) {
        while (!stage->sleepers[i])
            truth_sleep_us(1000);
        await_sleep(stage->sleepers[i]);
    }
}

template <typename Function> static void start(Function function)
{
    std::thread(function).detach();
}

template <typename Function> static pid_t start_child(Function function)
{
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        function();
        _exit(0);
    }
    return child;
}

// Mutexes

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
static long timeout_ms;

static void init_mutex(pthread_mutex_t *mutex, int protocol, int shared)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    pthread_mutexattr_setpshared(&attributes, shared);
    pthread_mutex_init(mutex, &attributes);
}

static inline __attribute__((always_inline)) int lock_within(pthread_mutex_t *mutex)
{
    long long end_ns = truth_clock_ns(CLOCK_REALTIME) + timeout_ms * 1000000;
    timespec until = {(time_t)(end_ns / 1000000000), (long)(end_ns % 1000000000)};
    return timeout_ms ? pthread_mutex_timedlock(mutex, &until) : pthread_mutex_lock(mutex);
}

NAMED void post_entry(pthread_mutex_t *held, pthread_mutex_t *wanted)
{
    pthread_mutex_lock(held);
    reach(1), await(2), last_words();
    while (lock_within(wanted))
        continue;
    sink = 0;
}

NAMED void audit(pthread_mutex_t *held, pthread_mutex_t *wanted)
{
    await(1);
    pthread_mutex_lock(held);
    reach(2), await_sleepers(1), last_words();
    if (slow)
        dawdle();
    while (lock_within(wanted))
        continue;
    sink = 0;
}

static int mutexes()
{
    start([] { post_entry(&ledger, &journal); });
    start([] { audit(&journal, &ledger); });
    return 2;
}

static int inherit()
{
    init_mutex(&ledger, PTHREAD_PRIO_INHERIT, 0), init_mutex(&journal, PTHREAD_PRIO_INHERIT, 0);
    return mutexes();
}

static int large()
{
    auto *heap = (char *)mmap(nullptr, 10L << 30, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    heap[0] = 1;
    return mutexes();
}

// Both take the locks in the wrong order all the time, and let go when the second times out.
NAMED void back_off(pthread_mutex_t *held, pthread_mutex_t *wanted)
{
    for (;; truth_sleep_us(2000)) {
        pthread_mutex_lock(held);
        truth_sleep_us(5000);
        if (!lock_within(wanted))
            pthread_mutex_unlock(wanted);
        pthread_mutex_unlock(held);
    }
}

static int retry()
{
    timeout_ms = 100;
    if (!slow)
        return mutexes();
    start([] { back_off(&ledger, &journal); });
    start([] { back_off(&journal, &ledger); });
    return 0;
}

// Read-write locks

static pthread_rwlock_t store = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

NAMED void insert_entry()
{
    last_words(), pthread_rwlock_wrlock(&store), sink = 0;
}

NAMED void visit_entries()
{
    pthread_rwlock_rdlock(&store);
    insert_entry(), sink = 0;
}

NAMED void visit_then_insert()
{
    pthread_rwlock_rdlock(&store), reach(1), await(2), pthread_rwlock_unlock(&store);
    insert_entry(), sink = 0;
}

NAMED void export_entries()
{
    await(1), pthread_rwlock_rdlock(&store), reach(2), dawdle(), sink = 0;
}

static int upgrade()
{
    start(slow ? visit_then_insert : visit_entries);
    if (slow)
        start(export_entries);
    return 1 + slow;
}

NAMED void find_entry()
{
    last_words(), pthread_rwlock_rdlock(&store), sink = 0;
}

NAMED void list_entries()
{
    pthread_rwlock_rdlock(&store), reach(1), await_sleepers(1);
    slow ? dawdle() : find_entry(), sink = 0;
}

static int behind_writer()
{
    start(list_entries);
    start([] { await(1), insert_entry(); });
    if (slow)
        start([] { await_sleepers(2), find_entry(); });
    return 2 + slow;
}

struct Index {
    std::mutex cache;
    std::shared_mutex tree;
};

NAMED void look_up(Index *index)
{
    std::shared_lock reading(index->tree);
    reach(1), await(2), last_words();
    if (slow)
        dawdle();
    std::lock_guard caching(index->cache);
}

NAMED void rebalance(Index *index)
{
    std::lock_guard caching(index->cache);
    await(1), reach(2), last_words();
    std::lock_guard writing(index->tree);
}

static int shared_mutex()
{
    auto *index = new Index;
    start([index] { look_up(index); });
    start([index] { rebalance(index); });
    return 2;
}

// libc's own locks. In each, configure() holds `settings` and then needs the other lock.

static std::mutex settings;

NAMED void read_settings()
{
    reach(1), await(2), last_words();
    if (slow)
        dawdle();
    std::lock_guard hold(settings);
}

NAMED void configure(void (*step)())
{
    await(1);
    std::lock_guard hold(settings);
    reach(2), last_words(), step();
}

static int against_settings(void (*first)(), void (*second)())
{
    start(first);
    start([second] { configure(second); });
    return 2;
}

NAMED void print_settings()
{
    flockfile(stderr), read_settings(), sink = 0;
}

static int stdio()
{
    return against_settings(print_settings, [] { fputs("changed\n", stderr), sink = 0; });
}

NAMED int note_library(dl_phdr_info *, size_t, void *)
{
    return read_settings(), 1;
}

static int loader()
{
    auto list_libraries = [] { dl_iterate_phdr(note_library, nullptr), sink = 0; };
    return against_settings(list_libraries, list_libraries);
}

static pthread_once_t tables_made = PTHREAD_ONCE_INIT;

NAMED void use_tables()
{
    pthread_once(&tables_made, read_settings), sink = 0;
}

NAMED void use_defaults()
{
    static int defaults = (read_settings(), sink);
    sink = defaults;
}

NAMED void log_signal(int)
{
    time_t now = 0;
    last_words(), sink = !localtime(&now);
}

// localtime() opens the zone's file with its lock held, and a pipe keeps it there.
NAMED void stamp_request()
{
    time_t now = 0;
    last_words(), sink = !localtime(&now);
}

static int signal_handler()
{
    static char fifo[64];
    int ends[2];
    if (pipe(ends))
        abort();
    snprintf(fifo, sizeof fifo, ":/proc/self/fd/%d", ends[0]);
    setenv("TZ", fifo, 1);
    signal(SIGUSR1, log_signal);
    std::thread stamper(stamp_request), other([] { await(1), dawdle(); });
    await_sleepers(1), reach(1), await_sleepers(2);
    pthread_kill((slow ? other : stamper).native_handle(), SIGUSR1);
    stamper.detach(), other.detach();
    truth_sleep_us(20000);
    return 2;
}

// malloc_stats() prints with an arena locked, here into a stream that never takes it.
NAMED void allocate_in_handler(int)
{
    void *volatile block = malloc(100000);
    free(block), sink = 0;
}

NAMED void report_memory()
{
    last_words(), malloc_stats(), sink = 0;
}

static int signal_malloc()
{
    int ends[2];
    char filler[4096] = "";
    if (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ, sizeof filler) < 0 ||
        write(ends[1], filler, sizeof filler) < 0)
        abort();
    dup2(ends[1], STDERR_FILENO);
    signal(SIGUSR1, allocate_in_handler);
    std::thread other([] { dawdle(); }), reporter([] { await(1), report_memory(); });
    pthread_t victim = (slow ? other : reporter).native_handle();
    other.detach(), reporter.detach();
    await_sleepers(1), reach(1), await_sleepers(2);
    pthread_kill(victim, SIGUSR1);
    truth_sleep_us(20000);
    return 2;
}

// Joins and futures

NAMED void deregister()
{
    last_words();
    if (slow)
        dawdle();
    std::lock_guard hold(settings);
}

NAMED void shut_down()
{
    std::lock_guard hold(settings);
    std::thread worker(deregister);
    last_words(), worker.join();
}

NAMED void answer(std::promise<int> reply)
{
    deregister(), reply.set_value(1);
}

NAMED void ask()
{
    std::lock_guard hold(settings);
    std::promise<int> reply;
    std::future<int> result = reply.get_future();
    std::thread(answer, std::move(reply)).detach();
    if (slow) // a bystander, stuck on the same lock
        start([] { last_words(), settings.lock(), sink = 0; });
    last_words(), sink = result.get();
}

NAMED void ask_async()
{
    std::lock_guard hold(settings);
    std::future<void> result = std::async(std::launch::async, deregister);
    last_words(), result.get();
}

// Across processes

NAMED void run_helper()
{
    std::lock_guard hold(settings);
    pid_t child = start_child(deregister);
    last_words(), waitpid(child, nullptr, 0), sink = 0;
}

static int shared()
{
    init_mutex(&stage->first, PTHREAD_PRIO_NONE, 1),
        init_mutex(&stage->second, PTHREAD_PRIO_NONE, 1);
    start_child([] { audit(&stage->second, &stage->first); });
    start([] { post_entry(&stage->first, &stage->second); });
    return 2;
}

static const char *folder;
static bool by_description;

static int open_file(const char *name)
{
    return open((std::string(folder) + "/" + name).c_str(), O_RDWR | O_CREAT, 0600);
}

NAMED void lock_file(int fd)
{
    struct flock whole = {};
    whole.l_type = F_WRLCK;
    if (by_description ? fcntl(fd, F_OFD_SETLKW, &whole) : flock(fd, LOCK_EX))
        abort();
}

NAMED void rotate_logs()
{
    lock_file(open_file("log")), reach(1), await(2), last_words();
    lock_file(open_file("index")), sink = 0;
}

NAMED void rebuild_index()
{
    await(1), lock_file(open_file("index")), reach(2), last_words();
    if (slow)
        dawdle();
    lock_file(open_file("log")), sink = 0;
}

static int files()
{
    start_child(rebuild_index);
    start(rotate_logs);
    return 2;
}

NAMED void take_backup()
{
    last_words();
    if (slow)
        dawdle();
    lock_file(open_file("log")), sink = 0;
}

NAMED void run_backup()
{
    pid_t child = start_child([] { await(1), take_backup(); });
    lock_file(open_file("log")), reach(1);
    last_words(), waitpid(child, nullptr, 0), sink = 0;
}

NAMED void print_much(int fd)
{
    static char text[1 << 20];
    last_words(), sink = (int)write(fd, text, sizeof text);
}

NAMED void run_then_read()
{
    int ends[2];
    if (pipe(ends))
        abort();
    pid_t child = start_child([&] { close(ends[0]), print_much(ends[1]); });
    close(ends[1]);
    if (slow) // another thread, which may yet read
        start(dawdle);
    last_words(), waitpid(child, nullptr, 0), sink = 0;
}

// With no thread left over. The near miss is an idle server.

static std::condition_variable arrived;

NAMED void take_job()
{
    static std::mutex queue;
    std::unique_lock hold(queue);
    last_words(), arrived.wait(hold, [] { return sink; });
}

NAMED void take_job_in_order()
{
    std::unique_lock hold(settings, std::defer_lock);
    if (!slow)
        hold.lock();
    reach(1), take_job();
}

NAMED void add_job()
{
    await(1), last_words();
    slow ? take_job() : settings.lock(), sink = 0;
}

// The main thread takes part in these, so a child says when they are ready.
static void alone(void (*run)(), int sleepers)
{
    if (!fork()) {
        if (!fork())
            await_sleepers(sleepers), puts("ready"), fflush(stdout);
        _exit(0);
    }
    wait(nullptr);
    run();
}

int main(int argc, char **argv)
{
    const std::map<std::string, int (*)()> forms = {
        {"mutex", mutexes},
        {"large", large},
        {"inherit", inherit},
        {"timed", [] { return timeout_ms = 3600000, mutexes(); }},
        {"retry", retry},
        {"upgrade", upgrade},
        {"behind-writer", behind_writer},
        {"shared-mutex", shared_mutex},
        {"stdio", stdio},
        {"loader", loader},
        {"once", [] { return against_settings(use_tables, use_tables); }},
        {"guard", [] { return against_settings(use_defaults, use_defaults); }},
        {"signal", signal_handler},
        {"signal-malloc", signal_malloc},
        {"join", [] { return start(shut_down), 2; }},
        {"future", [] { return start(ask), 2 + slow; }},
        {"async", [] { return start(ask_async), 2; }},
        {"fork", [] { return start(run_helper), 2; }},
        {"shared", shared},
        {"flock", files},
        {"ofd", [] { return by_description = true, files(); }},
        {"child", [] { return start(run_backup), 2; }},
        {"pipe", [] { return alone(run_then_read, 2), 0; }},
        {"all-blocked", [] { return alone([] { start(take_job_in_order), add_job(); }, 2), 0; }},
    };
    if (argc < 2 || !forms.count(argv[1]))
        return 2;
    slow = argc > 2;
    folder = getenv("HUNG_FOLDER");
    stage = (Stage *)mmap(nullptr, sizeof *stage, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    mallopt(M_ARENA_MAX, 1);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setvbuf(stdout, nullptr, _IONBF, 0);
    static sem_t work;
    sem_init(&work, 0, 0);
    for (int i = 0; i < 2 && strcmp(argv[1], "pipe") != 0 && strcmp(argv[1], "all-blocked") != 0;
         i++)
        start([] { sem_wait(&work); });
    await_sleepers(forms.at(argv[1])());
    truth_serve();
    _exit(0);
}
