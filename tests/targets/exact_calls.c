/* Makes futex calls whose numbers are known exactly. Two threads are asleep on a mutex before it is
 * ready; on SIGTERM its holder lets go, and the rest follows. */
#include "truth.h"

#include <linux/futex.h>
#include <sys/syscall.h>

enum {
    TIMEOUTS = 20,
    RETRIES = 30,
    WORDS = 500,
    NR_FUTEX_WAITV = 449
};

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static int timed_word, vector_word, words[WORDS];

NOINLINE void pass_gate(void)
{
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    __asm__ volatile("");
}

static void *visitor(void *unused)
{
    pass_gate();
    return unused;
}

static void wait_briefly(int *word, int expected)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &(struct timespec){0, 100000});
}

static void wait_on_vector(void)
{
    struct futex_waitv one = {.uaddr = (unsigned long)&vector_word,
                              .flags = FUTEX_32 | FUTEX_PRIVATE_FLAG};
    long long until_ns = truth_now_ns() + 1000000;
    syscall(NR_FUTEX_WAITV, &one, 1, 0,
            &(struct timespec){until_ns / 1000000000, until_ns % 1000000000}, CLOCK_MONOTONIC);
}

NOINLINE void keep_gate(pthread_t *visitors)
{
    pthread_mutex_lock(&gate);
    for (int i = 0; i < 2; i++)
        visitors[i] = truth_thread("odd\\\n\"name", visitor, NULL);
    truth_serve();
    pthread_mutex_unlock(&gate);
    __asm__ volatile("");
}

int main(void)
{
    pthread_t visitors[2];
    keep_gate(visitors);
    for (int i = 0; i < 2; i++)
        pthread_join(visitors[i], NULL);
    for (int i = 0; i < TIMEOUTS; i++)
        wait_briefly(&timed_word, 0);
    for (int i = 0; i < RETRIES; i++)
        wait_briefly(&timed_word, 1);
    /* Refused for its empty bit set: neither a wait nor a retry. */
    syscall(SYS_futex, &timed_word, FUTEX_WAIT_BITSET_PRIVATE, 0, NULL, NULL, 0);
    for (int i = 0; i < WORDS; i++)
        wait_briefly(&words[i], 0);
    wait_on_vector();
    printf("{\"gate\": \"%p\", \"timed\": \"%p\", \"vector\": \"%p\", \"first_word\": \"%p\", "
           "\"timeouts\": %d, \"retries\": %d, \"words\": %d}\n",
           (void *)&gate, (void *)&timed_word, (void *)&vector_word, (void *)words, TIMEOUTS,
           RETRIES, WORDS);
    return 0;
}
