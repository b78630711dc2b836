/* Usage: many THREADS FUTEXES [stay]
 * Waits briefly once on each of many futexes, then has one lock go hot. It counts every wait.
 * With "stay" it starts at a line on stdin, and its threads stay when they are done. */
#include "truth.h"

#include <linux/futex.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static long thread_count, word_count, next_word, sleeps;
static struct {
    uint32_t word;
    char apart[60];
} * words;
static pthread_barrier_t together;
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
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    __atomic_fetch_add(&sleeps, usage.ru_nvcsw, __ATOMIC_RELAXED);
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

static void *visit_and_stay(void *unused)
{
    pthread_barrier_wait(&together);
    visit(NULL);
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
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

static void stay(void)
{
    pthread_barrier_init(&together, NULL, thread_count + 1);
    for (long i = 0; i < thread_count; i++)
        truth_thread("worker", visit_and_stay, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    getchar();
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
    puts("done");
    getchar();
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    thread_count = strtol(argv[1], NULL, 10);
    word_count = strtol(argv[2], NULL, 10);
    words = calloc(word_count, sizeof *words);
    if (argc > 3) {
        stay();
        return 0;
    }
    run_threads(thread_count, visit);
    run_threads(8, contend);
    printf("{\"late\": \"%p\", \"waits\": %ld, \"sleeps\": %ld}\n", (void *)&late, word_count,
           sleeps);
    return 0;
}
