// C++ locks. slow() sleeps with the lock held, quick() waits for it, and a pool idles.
// Usage: cxxlocks mutex|shared_mutex|heap|abseil
#include "truth.h"

#include <absl/synchronization/mutex.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

#if __cplusplus >= 201703L
using SharedMutex = std::shared_mutex;
#else
using SharedMutex = std::shared_timed_mutex;
#endif

namespace billing
{
struct Ledger {
    long balance = 0;
    std::mutex mu;
    SharedMutex index_mu;
};
Ledger ledger;
} // namespace billing

static volatile long turns;

template <typename Guard, typename Lock> NOINLINE void slow(Lock &&lock)
{
    {
        Guard guard(lock);
        truth_sleep_us(20000);
    }
    truth_sleep_us(10000);
    turns = turns + 1;
}

template <typename Guard, typename Lock> NOINLINE void quick(Lock &&lock)
{
    {
        Guard guard(lock);
        turns = turns + 1;
    }
    truth_sleep_us(1000);
}

template <typename Step> static void repeat(int threads, Step step)
{
    for (int i = 0; i < threads; i++)
        std::thread([step] {
            while (!truth_stopping)
                step();
        }).detach();
}

static void contend(std::mutex *mutex)
{
    repeat(1, [mutex] { slow<std::lock_guard<std::mutex>>(*mutex); });
    repeat(2, [mutex] { quick<std::unique_lock<std::mutex>>(*mutex); });
}

int main(int argc, char **argv)
{
    std::string form = argc > 1 ? argv[1] : "";
    auto on_heap = std::make_unique<billing::Ledger>();
    static absl::Mutex abseil_mutex;
    if (form == "mutex" || form == "heap") {
        contend(form == "heap" ? &on_heap->mu : &billing::ledger.mu);
    } else if (form == "shared_mutex") {
        repeat(1, [] { slow<std::unique_lock<SharedMutex>>(billing::ledger.index_mu); });
        repeat(2, [] { quick<std::shared_lock<SharedMutex>>(billing::ledger.index_mu); });
    } else {
        repeat(1, [] { slow<absl::MutexLock>(&abseil_mutex); });
        repeat(2, [] { quick<absl::MutexLock>(&abseil_mutex); });
    }
    repeat(2, [] {
        static std::mutex mutex;
        static std::condition_variable wakeup;
        std::unique_lock<std::mutex> guard(mutex);
        wakeup.wait(guard);
    });
    repeat(2, [] {
        static absl::Mutex mutex;
        static absl::CondVar wakeup;
        absl::MutexLock guard(&mutex);
        wakeup.Wait(&mutex);
    });
    truth_serve();
    _exit(0);
}
