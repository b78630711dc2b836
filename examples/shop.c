/* A small server with a typical fault, for scripts/demo. Readers look up prices in a sharded cache,
 * and most ask for one popular item. Now and then a janitor compacts a shard, and waits for the
 * "disk" while it holds that shard's lock. A pool of mailers has nothing to do. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    SHARDS = 8,
    POPULAR_ITEM = 3,
    READERS = 4,
    MAILERS = 8,
};

static struct {
    long compactions;
    struct {
        long price;
        pthread_mutex_t mu;
    } shards[SHARDS];
} cache;

static struct {
    pthread_mutex_t mu;
    pthread_cond_t not_empty;
    int letters;
} outbox = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

static void sleep_ms(long ms)
{
    nanosleep(&(struct timespec){.tv_nsec = ms * 1000000}, NULL);
}

static long lookup(unsigned item)
{
    pthread_mutex_lock(&cache.shards[item % SHARDS].mu);
    long price = cache.shards[item % SHARDS].price;
    pthread_mutex_unlock(&cache.shards[item % SHARDS].mu);
    return price;
}

static void compact(unsigned shard)
{
    pthread_mutex_lock(&cache.shards[shard].mu);
    sleep_ms(shard == POPULAR_ITEM ? 20 : 1);
    cache.shards[shard].price = ++cache.compactions;
    pthread_mutex_unlock(&cache.shards[shard].mu);
}

static void *reader(void *unused)
{
    for (unsigned request = 0; lookup(request % 5 ? POPULAR_ITEM : request) >= 0; request++)
        sleep_ms(1);
    return unused;
}

static void *janitor(void *unused)
{
    for (unsigned round = 0;; round++) {
        compact(round % SHARDS);
        sleep_ms(2);
    }
    return unused;
}

static void *mailer(void *unused)
{
    pthread_mutex_lock(&outbox.mu);
    while (outbox.letters == 0)
        pthread_cond_wait(&outbox.not_empty, &outbox.mu);
    pthread_mutex_unlock(&outbox.mu);
    return unused;
}

static pthread_t start(void *(*run)(void *), const char *role, int number)
{
    pthread_t thread;
    char name[16];
    if (pthread_create(&thread, NULL, run, NULL) != 0) {
        fputs("shop: cannot start a thread\n", stderr);
        exit(1);
    }
    snprintf(name, sizeof name, "%s-%d", role, number);
    pthread_setname_np(thread, name);
    return thread;
}

int main(void)
{
    for (int i = 0; i < SHARDS; i++)
        pthread_mutex_init(&cache.shards[i].mu, NULL);
    for (int i = 0; i < READERS; i++)
        start(reader, "reader", i);
    for (int i = 0; i < MAILERS; i++)
        start(mailer, "mailer", i);
    return pthread_join(start(janitor, "janitor", 0), NULL);
}
