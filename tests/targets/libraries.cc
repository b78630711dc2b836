/* One hot lock of a library beside that library's idle threads. slow() causes the waiting and
 * quick() suffers it. The library is chosen at build time, with -DUSE_OPENMP, -DUSE_TBB,
 * -DUSE_ABSEIL or -DUSE_GLIB; with none, the lock is the allocator's. Each line of input is
 * answered with how many threads have waited at a time since the last. */
#include "truth.h"

#include <atomic>
#include <cstring>
#include <thread>

static const char *form;
static std::atomic<long long> waited_ns;

static bool form_is(const char *name)
{
    return strcmp(form, name) == 0;
}

static void work(long us)
{
    if (us)
        truth_sleep_us(us);
}

#define INLINE static inline __attribute__((always_inline))
#define TIMED(take)                                                                                \
    long long start_ns = truth_now_ns();                                                           \
    take;                                                                                          \
    waited_ns += truth_now_ns() - start_ns

#if defined USE_OPENMP
#include <omp.h>

static omp_lock_t ledger;

INLINE void hold(long us)
{
    if (form_is("lock")) {
        TIMED(omp_set_lock(&ledger));
        work(us);
        omp_unset_lock(&ledger);
        return;
    }
    long long start_ns = truth_now_ns();
#pragma omp critical(accounts)
    {
        waited_ns += truth_now_ns() - start_ns;
        work(us);
    }
}

NOINLINE static void uneven()
{
    for (;;) {
        truth_sleep_us(omp_get_thread_num() ? 100 : 20000);
#pragma omp barrier
    }
}

static void start_pool()
{
    omp_init_lock(&ledger);
#pragma omp parallel num_threads(5)
    form_is("barrier") ? uneven() : truth_sleep_us(1000);
}

#elif defined USE_TBB
#define TBB_PREVIEW_MUTEXES 1
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/mutex.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/rw_mutex.h>
#include <oneapi/tbb/task_arena.h>

static tbb::mutex ledger;
static tbb::rw_mutex catalogue;

INLINE void hold(long us)
{
    TIMED(form_is("mutex") ? ledger.lock() : us ? catalogue.lock() : catalogue.lock_shared());
    work(us);
    form_is("mutex") ? ledger.unlock() : us ? catalogue.unlock() : catalogue.unlock_shared();
}

static void start_pool()
{
    static tbb::global_control limit(tbb::global_control::max_allowed_parallelism, 5);
    static tbb::task_arena arena(5);
    arena.execute([] { tbb::parallel_for(0, 50, [](int) { truth_sleep_us(2000); }); });
}

#elif defined USE_ABSEIL
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>

static absl::Mutex ledger;

INLINE void hold(long us)
{
    TIMED(ledger.Lock());
    work(us);
    ledger.Unlock();
}

static void start_pool()
{
    static absl::Notification never;
    for (int i = 0; i < 4; i++)
        std::thread([] { never.WaitForNotification(); }).detach();
}

#elif defined USE_GLIB
#include <glib.h>

static GMutex ledger;

INLINE void hold(long us)
{
    TIMED(g_mutex_lock(&ledger));
    work(us);
    g_mutex_unlock(&ledger);
}

static void start_pool()
{
    g_thread_pool_new([](gpointer, gpointer) {}, nullptr, 4, TRUE, nullptr);
}

#else
#include <condition_variable>
#include <sys/mman.h>
#include <sys/syscall.h>

static thread_local long stall_us;

/* Allocators ask for memory with a lock held, tcmalloc here and jemalloc in mmap. A request that is
 * refused sends them here every time. */
extern "C" void *__sbrk(intptr_t)
{
    work(stall_us);
    stall_us = 0;
    return MAP_FAILED;
}

extern "C" __attribute__((weak)) void *mmap(void *at, size_t bytes, int access, int flags, int fd,
                                            off_t offset) noexcept
{
    if (bytes < 1UL << 47)
        return (void *)syscall(SYS_mmap, at, bytes, access, flags, fd, offset);
    return __sbrk(0);
}

INLINE void hold(long us)
{
    stall_us = us;
    TIMED(void *volatile block = malloc(1UL << 47));
    waited_ns -= us * 1000;
    free(block);
}

static void start_pool()
{
    static std::mutex mutex;
    static std::condition_variable work;
    for (int i = 0; i < 4; i++)
        std::thread([] {
            std::unique_lock<std::mutex> lock(mutex);
            work.wait(lock, [] { return false; });
        }).detach();
}
#endif

NOINLINE static void slow()
{
    for (;; truth_sleep_us(4000))
        hold(20000);
}

NOINLINE static void quick()
{
    for (;; truth_sleep_us(2000))
        hold(0);
}

int main(int argc, char **argv)
{
    form = argc > 1 ? argv[1] : "mutex";
    if (form_is("barrier")) {
        std::thread(start_pool).detach();
    } else {
        start_pool();
        for (int i = 0; i < 4; i++)
            std::thread(i ? quick : slow).detach();
    }
    puts("ready");
    char line[8];
    for (long long start_ns = truth_now_ns();
         fflush(stdout) == 0 && fgets(line, sizeof line, stdin); start_ns = truth_now_ns())
        printf("%f\n", (double)waited_ns.exchange(0) / (double)(truth_now_ns() - start_ns));
    _exit(0);
}
