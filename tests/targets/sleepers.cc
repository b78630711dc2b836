/* A thread in each kind of wait, and one that runs. With "signals" it also keeps signalling that
 * one, and counts what arrives. */
#include "truth.h"

#include <alloca.h>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <shared_mutex>
#include <sys/epoll.h>
#include <thread>

static std::mutex held, pool;
static std::shared_timed_mutex index_lock;
static std::condition_variable wakeup;
static std::atomic<long> received, interruptions;
static volatile long work;

namespace store
{
NOINLINE void put()
{
    held.lock();
    work = 1;
}

NOINLINE void scan()
{
    index_lock.lock_shared();
    work = 1;
}
} // namespace store

NOINLINE void writer()
{
    store::put();
    work = 1;
}

NOINLINE void scanner()
{
    store::scan();
    work = 1;
}

NOINLINE void idler()
{
    std::unique_lock<std::mutex> guard(pool);
    for (;;)
        wakeup.wait(guard);
}

/* The size of its frame is known only from rbp, which /proc does not give. */
NOINLINE void listener()
{
    static volatile int capacity = 4;
    auto *events = static_cast<epoll_event *>(alloca(capacity * sizeof(epoll_event)));
    for (int fd = epoll_create1(0);; interruptions++)
        epoll_wait(fd, events, capacity, -1);
}

NOINLINE void spinner()
{
    for (;;)
        work = work + 1;
}

static std::thread *start(const char *name, void (*run)())
{
    auto *thread = new std::thread(run);
    pthread_setname_np(thread->native_handle(), name);
    return thread;
}

static void serve(std::thread *signalled)
{
    long sent = 0;
    std::thread sender([&] {
        /* Real-time signals are queued, never merged. */
        for (; signalled && !truth_stopping; truth_sleep_us(50))
            sent += pthread_kill(signalled->native_handle(), SIGRTMIN) == 0;
    });
    if (!signalled)
        sender.join();
    truth_serve();
    if (signalled)
        sender.join();
    for (int i = 0; i < 10000 && received < sent; i++)
        truth_sleep_us(1000);
    printf("{\"sent\": %ld, \"received\": %ld, \"interruptions\": %ld}\n", sent, received.load(),
           interruptions.load());
    fflush(stdout);
    _exit(0);
}

int main(int argc, char **argv)
{
    signal(SIGRTMIN, [](int) { received++; });
    held.lock();
    index_lock.lock();
    for (int i = 0; i < 3; i++)
        start("writer", writer);
    start("scanner", scanner);
    start("idler", idler);
    start("idler", idler);
    start("listener", listener);
    std::thread *running = start("spin\033[31m", spinner);
    while (work == 0)
        truth_sleep_us(1000);
    serve(argc > 1 && strcmp(argv[1], "signals") == 0 ? running : nullptr);
}
