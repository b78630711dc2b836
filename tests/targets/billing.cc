// Locks on the heap, in the shapes that C++ programs give them. Each has two threads at it.
#include "truth.h"

#include <array>
#include <memory>
#include <mutex>
#include <shared_mutex>

namespace billing
{
class Store
{
  public:
    NOINLINE void charge(int cents, const char *card)
    {
        {
            std::lock_guard<std::mutex> guard(mu_);
            total_ += cents + card[0];
            truth_sleep_us(500);
        }
        __asm__ volatile("" ::"r"(cents), "r"(card), "r"(this));
    }

  private:
    long total_ = 0;
    std::mutex mu_;
};

struct Guarded {
    long version = 0;
    std::shared_mutex latch;
};

template <typename Row> struct Ledger : Guarded {
    Row last{};
    NOINLINE void post()
    {
        std::unique_lock<std::shared_mutex> guard(latch);
        truth_sleep_us(500);
        last++;
    }
};

struct Shard {
    long items;
    pthread_mutex_t mu;
};

struct Cache {
    long generation;
    std::array<Shard, 4> shards;
};

NOINLINE void evict(Cache *cache)
{
    pthread_mutex_lock(&cache->shards[2].mu);
    truth_sleep_us(500);
    pthread_mutex_unlock(&cache->shards[2].mu);
    __asm__ volatile("" ::"r"(cache));
}

// No object is around this one, so it has no name to find.
NOINLINE void audit(pthread_mutex_t *bare)
{
    pthread_mutex_lock(bare);
    truth_sleep_us(500);
    pthread_mutex_unlock(bare);
    __asm__ volatile("" ::"r"(bare));
}
} // namespace billing

template <typename Work> static void start_two(Work work)
{
    auto run = [](void *argument) -> void * {
        std::unique_ptr<Work> own(static_cast<Work *>(argument));
        while (!truth_stopping) {
            (*own)();
            truth_sleep_us(100);
        }
        return nullptr;
    };
    for (int i = 0; i < 2; i++)
        pthread_detach(truth_thread("worker", run, new Work(work)));
}

int main()
{
    auto *store = new billing::Store;
    auto *ledger = new billing::Ledger<long>;
    auto *cache = new billing::Cache{};
    auto *bare = new pthread_mutex_t{};
    start_two([store] { store->charge(1250, "4111-secret"); });
    start_two([ledger] { ledger->post(); });
    start_two([cache] { billing::evict(cache); });
    start_two([bare] { billing::audit(bare); });
    truth_serve();
    return 0;
}
