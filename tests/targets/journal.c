/* Threads hold a static lock while they wait for one on the heap, which only a watch can name. */
#include "truth.h"

struct journal {
    long entries;
    pthread_mutex_t mu;
};

static pthread_mutex_t orders = PTHREAD_MUTEX_INITIALIZER;

NOINLINE static void append(struct journal *journal, int hold_us)
{
    pthread_mutex_lock(&journal->mu);
    journal->entries++;
    if (hold_us)
        truth_sleep_us(hold_us);
    pthread_mutex_unlock(&journal->mu);
    __asm__ volatile("" ::"r"(journal));
}

static void *take_orders(void *journal)
{
    while (!truth_stopping) {
        pthread_mutex_lock(&orders);
        append(journal, 0);
        pthread_mutex_unlock(&orders);
        truth_sleep_us(200);
    }
    return NULL;
}

static void *flush(void *journal)
{
    while (!truth_stopping) {
        append(journal, 20000);
        truth_sleep_us(1000);
    }
    return NULL;
}

int main(void)
{
    struct journal *journal = calloc(1, sizeof *journal);
    pthread_mutex_init(&journal->mu, NULL);
    for (int i = 0; i < 4; i++)
        truth_thread("clerk", take_orders, journal);
    truth_thread("flusher", flush, journal);
    truth_serve();
    return 0;
}
