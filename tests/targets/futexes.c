/* Raw futex calls of every form, each on a word of its own, with the counts that they must give. */
#include "truth.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>

enum {
    ROUNDS = 20,
    WAIT_US = 3000,
    NR_FUTEX_WAITV = 449,
    NR_FUTEX_WAIT = 455,
    SIZE_U32 = 2,
};

typedef struct {
    const char *name;
    long (*wait)(uint32_t *word);
    uint32_t word;
    long waits, retries;
    long long wait_ns;
} __attribute__((aligned(128))) Form;

static struct timespec deadline(clockid_t clock)
{
    long long ns = truth_clock_ns(clock) + WAIT_US * 1000LL;
    return (struct timespec){ns / 1000000000, ns % 1000000000};
}

static long wait_plain(uint32_t *word)
{
    struct timespec timeout = {0, WAIT_US * 1000L};
    return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 0, &timeout);
}

static long wait_stale(uint32_t *word)
{
    return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 1, NULL);
}

static long wait_bitset(uint32_t *word)
{
    struct timespec until = deadline(CLOCK_MONOTONIC);
    return syscall(SYS_futex, word, FUTEX_WAIT_BITSET, 0, &until, NULL, FUTEX_BITSET_MATCH_ANY);
}

static long wait_pi(uint32_t *word)
{
    struct timespec until = deadline(CLOCK_REALTIME);
    *word = getpid(); /* the main thread owns it */
    return syscall(SYS_futex, word, FUTEX_LOCK_PI_PRIVATE, 0, &until);
}

static long wait_requeue_pi(uint32_t *word)
{
    static uint32_t other;
    struct timespec until = deadline(CLOCK_MONOTONIC);
    return syscall(SYS_futex, word, FUTEX_WAIT_REQUEUE_PI_PRIVATE, 0, &until, &other);
}

static long wait_vector(uint32_t *word)
{
    struct timespec until = deadline(CLOCK_MONOTONIC);
    struct futex_waitv waiter = {.uaddr = (uintptr_t)word, .flags = SIZE_U32 | FUTEX_PRIVATE_FLAG};
    return syscall(NR_FUTEX_WAITV, &waiter, 1, 0, &until, CLOCK_MONOTONIC);
}

static long wait_new(uint32_t *word)
{
    struct timespec until = deadline(CLOCK_MONOTONIC);
    return syscall(NR_FUTEX_WAIT, word, 0UL, (unsigned long)FUTEX_BITSET_MATCH_ANY,
                   SIZE_U32 | FUTEX_PRIVATE_FLAG, &until, CLOCK_MONOTONIC);
}

static Form forms[] = {
    {.name = "wait", .wait = wait_plain},
    {.name = "eagain", .wait = wait_stale},
    {.name = "bitset", .wait = wait_bitset},
    {.name = "pi", .wait = wait_pi},
    {.name = "requeue_pi", .wait = wait_requeue_pi},
    {.name = "waitv", .wait = wait_vector},
    {.name = "futex_wait", .wait = wait_new},
};
enum {
    FORMS = sizeof forms / sizeof *forms
};

static void time_wait(Form *form, long (*wait)(uint32_t *word))
{
    long long start_ns = truth_now_ns();
    int failure = wait(&form->word) < 0 ? errno : 0;
    form->retries += failure == EAGAIN;
    if (failure == ETIMEDOUT) { /* a kernel that lacks the call leaves all at zero */
        form->waits++;
        form->wait_ns += truth_now_ns() - start_ns;
    }
}

static void *run(void *unused)
{
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < FORMS; i++)
            time_wait(&forms[i], forms[i].wait);
    time_wait(&forms[1], wait_plain); /* so that its word has a row */
    return unused;
}

int main(void)
{
    pthread_join(truth_thread("waiter", run, NULL), NULL);
    for (int i = 0; i < FORMS; i++)
        printf(
            "%s\"%s\": {\"address\": \"%p\", \"waits\": %ld, \"retries\": %ld, \"wait_ns\": %lld}",
            i ? ", " : "{", forms[i].name, (void *)&forms[i].word, forms[i].waits, forms[i].retries,
            forms[i].wait_ns);
    puts("}");
    return 0;
}
