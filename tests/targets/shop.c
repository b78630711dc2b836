/* One hot mutex, a janitor that sleeps while it holds it, and an idle pool. It times its waits. */
#include "truth.h"

enum {
    READERS = 4,
    IDLERS = 8
};

static struct {
    long generation;
    struct {
        long items;
        pthread_mutex_t mu;
    } shards[8];
} cache;

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_wakeup = PTHREAD_COND_INITIALIZER;
static long long waited_ns; /* under the hot lock */

NOINLINE void lookup(void)
{
    if (pthread_mutex_trylock(&cache.shards[3].mu) != 0) {
        long long start_ns = truth_now_ns();
        pthread_mutex_lock(&cache.shards[3].mu);
        waited_ns += truth_now_ns() - start_ns;
    }
    cache.shards[3].items++;
    pthread_mutex_unlock(&cache.shards[3].mu);
}

NOINLINE void compact(void)
{
    long long start_ns = truth_now_ns();
    pthread_mutex_lock(&cache.shards[3].mu);
    waited_ns += truth_now_ns() - start_ns;
    truth_sleep_us(20000);
    cache.generation++;
    pthread_mutex_unlock(&cache.shards[3].mu);
}

static void *reader(void *unused)
{
    while (!truth_stopping) {
        lookup();
        truth_sleep_us(1000);
    }
    return unused;
}

static void *janitor(void *unused)
{
    while (!truth_stopping) {
        compact();
        truth_sleep_us(20000);
    }
    return unused;
}

static void *idler(void *unused)
{
    pthread_mutex_lock(&pool_lock);
    while (!truth_stopping)
        pthread_cond_wait(&pool_wakeup, &pool_lock);
    pthread_mutex_unlock(&pool_lock);
    return unused;
}

int main(void)
{
    pthread_t workers[READERS + 1];
    for (int i = 0; i < IDLERS; i++)
        pthread_detach(truth_thread("idler", idler, NULL));
    for (int i = 0; i < READERS; i++)
        workers[i] = truth_thread("reader", reader, NULL);
    workers[READERS] = truth_thread("janitor", janitor, NULL);
    truth_serve();
    for (int i = 0; i <= READERS; i++)
        pthread_join(workers[i], NULL);
    printf("{\"address\": \"%p\", \"wait_ns\": %lld}\n", (void *)&cache.shards[3].mu, waited_ns);
    return 0;
}
