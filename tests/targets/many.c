/* Usage: many THREADS FUTEXES
 * Waits briefly once on each of many futexes, then has one lock go hot. It counts every wait. */
#include "truth.h"

#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>

static long thread_count, word_count, next_word;
static struct {
    uint32_t word;
    char apart[60];
} * words;
static pthread_mutex_t late = PTHREAD_MUTEX_INITIALIZER;

/* The wait and wake that a contended mutex makes. */
static void *visit(void *unused)
{
    for (long i; (i = __atomic_fetch_add(&next_word, 1, __ATOMIC_RELAXED)) < word_count;) {
        struct timespec timeout = {0, 1000};
        words[i].word = 2;
        syscall(SYS_futex, &words[i].word, FUTEX_WAIT_PRIVATE, 2, &timeout);
        words[i].word = 0;
        syscall(SYS_futex, &words[i].word, FUTEX_WAKE_PRIVATE, 1);
    }
    return unused;
}

static void *contend(void *unused)
{
    for (int round = 0; round < 20; round++) {
        pthread_mutex_lock(&late);
        truth_sleep_us(10000);
        pthread_mutex_unlock(&late);
    }
    return unused;
}

static void run_threads(long count, void *(*run)(void *))
{
    pthread_t *threads = calloc(count, sizeof *threads);
    for (long i = 0; i < count; i++)
        threads[i] = truth_thread("worker", run, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    thread_count = strtol(argv[1], NULL, 10);
    word_count = strtol(argv[2], NULL, 10);
    words = calloc(word_count, sizeof *words);
    run_threads(thread_count, visit);
    run_threads(8, contend);
    printf("{\"late\": \"%p\", \"waits\": %ld}\n", (void *)&late, word_count);
    return 0;
}
