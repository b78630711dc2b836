// Threads that spin for a lock in many ways, and loops that only look alike. With a lock, slow()
// holds it nine tenths of the time and quick() the rest. It prints the time spent getting in.
#include "truth.h"

#include <atomic>
#include <immintrin.h>
#include <map>
#include <sched.h>
#include <string>
#include <thread>
#include <vector>

#define NAMED extern "C" NOINLINE

static std::atomic<long long> spun_ns, waited_ns;
static std::atomic<bool> stop;

static inline __attribute__((always_inline)) void compute(int steps)
{
    unsigned product = 3;
    for (int i = 0; i < steps; i++)
        asm volatile("imul %0, %0" : "+r"(product));
}

struct Posix {
    pthread_spinlock_t word;
    Posix()
    {
        pthread_spin_init(&word, 0);
    }
    void lock()
    {
        pthread_spin_lock(&word);
    }
    void unlock()
    {
        pthread_spin_unlock(&word);
    }
};

struct Bare {
    std::atomic_flag word = ATOMIC_FLAG_INIT;
    void lock()
    {
        while (word.test_and_set(std::memory_order_acquire))
            continue;
    }
    void unlock()
    {
        word.clear(std::memory_order_release);
    }
};

struct Backoff {
    std::atomic<bool> word;
    void lock()
    {
        for (int pauses = 1; word.exchange(true); pauses = std::min(2 * pauses, 64))
            while (word.load(std::memory_order_relaxed))
                for (int i = 0; i < pauses; i++)
                    _mm_pause();
    }
    void unlock()
    {
        word = false;
    }
};

template <void (*relax)()> struct Swap {
    std::atomic<int> word;
    NOINLINE void lock()
    {
        for (int expected = 0; !word.compare_exchange_weak(expected, 1); expected = 0)
            relax();
    }
    NOINLINE void unlock()
    {
        word.store(0, std::memory_order_release);
    }
};
static void hurry()
{
}
static void yield()
{
    sched_yield();
}
static void nap()
{
    usleep(200);
}

struct Ticket {
    std::atomic<unsigned> next, word;
    void lock()
    {
        unsigned mine = next.fetch_add(1);
        while (word.load(std::memory_order_acquire) != mine)
            _mm_pause();
    }
    void unlock()
    {
        word.store(word.load() + 1, std::memory_order_release);
    }
};

template <class Lock> static Lock gate;

template <class Lock> static inline __attribute__((always_inline)) void enter(Lock &lock)
{
    long long before_ns = truth_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    long long start_ns = truth_now_ns();
    lock.lock();
    waited_ns += truth_now_ns() - start_ns;
    spun_ns += truth_clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
}

NAMED void checksum()
{
    compute(900000);
}

template <class Lock> NOINLINE void slow(Lock &lock)
{
    enter(lock);
    checksum();
    lock.unlock();
    compute(5000);
}

template <class Lock> NOINLINE void quick(Lock &lock)
{
    enter(lock);
    compute(100000);
    lock.unlock();
    compute(5000);
}

template <class Lock> static void contend(int)
{
    slow(gate<Lock>);
    quick(gate<Lock>);
}

static void contend_on_heap(int)
{
    static auto *lock = new Backoff();
    slow(*lock);
    quick(*lock);
}

static pthread_rwlock_t registry = PTHREAD_RWLOCK_INITIALIZER;
NAMED void read_registry(int)
{
    pthread_rwlock_rdlock(&registry);
    pthread_rwlock_unlock(&registry);
}

static pthread_mutex_t adaptive = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
NAMED void take_adaptive(int)
{
    pthread_mutex_lock(&adaptive);
    compute(1000);
    pthread_mutex_unlock(&adaptive);
}

NAMED void enter_critical(int)
{
#pragma omp critical(ledger)
    compute(20000);
    compute(1000);
}

// None of the rest waits for a lock.
NAMED void poll_and_compute(int)
{
    while (!stop)
        compute(3);
}

NAMED void poll_and_pause(int)
{
    while (!stop)
        _mm_pause();
}

static std::atomic<long> counter;
NAMED void count(int worker)
{
    long seen = counter;
    if (worker)
        counter++;
    else
        while (!counter.compare_exchange_weak(seen, seen + 2))
            continue;
}

NAMED void lock_alone(int worker)
{
    alignas(128) static thread_local Bare bare;
    alignas(128) static thread_local pthread_mutex_t mutex;
    static Backoff only_first;
    bare.lock(), bare.unlock();
    pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
    if (!worker)
        only_first.lock(), only_first.unlock();
}

static std::atomic<int> jobs;
NAMED void poll_for_jobs(int worker)
{
    if (!worker) {
        compute(200000);
        jobs++;
        return;
    }
    for (int seen = jobs; !seen || !jobs.compare_exchange_weak(seen, seen - 1); seen = jobs)
        _mm_pause();
}

NAMED void meet_at_barrier(int worker)
{
    static std::atomic<int> arrived, round;
    compute(worker ? 20000 : 200000);
    int mine = round;
    if (arrived.fetch_add(1) == 1) {
        arrived = 0;
        round++;
    }
    while (round == mine && !stop)
        _mm_pause();
}

NAMED void try_on_a_timer(int)
{
    static std::atomic<bool> flushing;
    while (!stop) {
        if (!flushing.exchange(true))
            flushing = false;
        usleep(100);
    }
}

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)(int)> forms = {
        {"posix", contend<Posix>},       {"bare", contend<Bare>},
        {"backoff", contend<Backoff>},   {"swap", contend<Swap<hurry>>},
        {"yield", contend<Swap<yield>>}, {"sleep", contend<Swap<nap>>},
        {"ticket", contend<Ticket>},     {"heap", contend_on_heap},
        {"readers", read_registry},      {"adaptive", take_adaptive},
        {"critical", enter_critical},    {"stop-flag", poll_and_compute},
        {"paused", poll_and_pause},      {"counter", count},
        {"alone", lock_alone},           {"jobs", poll_for_jobs},
        {"barrier", meet_at_barrier},    {"timer", try_on_a_timer}};
    void (*step)(int) = forms.at(argv[1]);
    for (int worker = 0; worker < (argc > 2 ? atoi(argv[2]) : 2); worker++)
        std::thread([=] {
            for (;;)
                step(worker);
        }).detach();
    truth_serve();
    printf("{\"spun_ns\": %lld, \"waited_ns\": %lld}\n", spun_ns.load(), waited_ns.load());
    fflush(stdout);
    _exit(0);
}
