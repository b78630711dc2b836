/* Threads that wait for good for C++ locks in static storage, which main holds. */
#include "truth.h"

#include <array>
#include <mutex>
#include <shared_mutex>
#include <thread>

static volatile int after;

namespace billing
{
struct Empty {
};

struct Guarded {
    long uses;
    std::mutex mu_;
};

template <typename T> struct Shard : Empty, Guarded {
    T value;
    NOINLINE void put(T added)
    {
        std::lock_guard<std::mutex> hold(mu_);
        value = added;
    }
};

std::array<Shard<long>, 4> shards;

struct Ledger {
    static std::shared_timed_mutex index_lock;
    static std::recursive_mutex &registry()
    {
        static struct {
            int count;
            std::recursive_mutex lock;
        } instance;
        return instance.lock;
    }
};
std::shared_timed_mutex Ledger::index_lock;

namespace
{
struct Mutex {
    int owner;
    pthread_mutex_t raw;
    __attribute__((always_inline)) void Lock()
    {
        pthread_mutex_lock(&raw);
        after = after + 1;
    }
} wrapped;

NOINLINE void audit()
{
    wrapped.Lock();
    after = after + 1;
}
} // namespace
} // namespace billing

template <typename Run> static void start(Run run)
{
    std::thread([run] {
        run();
        after = after + 1;
    }).detach();
}

int main()
{
    using namespace billing;
    shards[2].mu_.lock();
    Ledger::index_lock.lock();
    Ledger::registry().lock();
    wrapped.Lock();
    start([] { shards[2].put(after); });
    start([] { Ledger::index_lock.lock_shared(); });
    start([] { Ledger::registry().lock(); });
    start([] { audit(); });
    truth_serve();
    puts("{}");
    fflush(stdout);
    _exit(0);
}
