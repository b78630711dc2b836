/* Usage: sleep_cases CASE
 * Sleeps that the scheduler alone does not explain: each function below is a case. */
#include "truth.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    CROWD = 4,
    ROUNDS = 5,
    HOLD_US = 20000,
    WAIT = 128, /* the futex commands, which musl has no header for */
    WAKE = 129,
    CMP_REQUEUE = 132,
};

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static volatile int tids[CROWD], arrived, word = 2, condition;
static long long longest_ns, total_ns, since_ns;

static void arrive(void)
{
    tids[__atomic_fetch_add(&arrived, 1, __ATOMIC_SEQ_CST)] = (int)syscall(SYS_gettid);
}

static void await_sleepers(int count)
{
    for (int i = 0; i < count; i++)
        while (!tids[i] || !truth_is_asleep(getpid(), tids[i]))
            truth_sleep_us(200);
}

static void *lose_races(void *unused)
{
    arrive();
    long long start_ns = truth_now_ns();
    while (word)
        syscall(SYS_futex, &word, WAIT, 2, NULL, NULL, 0);
    longest_ns = truth_now_ns() - start_ns;
    return unused;
}

/* One lock call that is woken many times, and each time finds the lock taken again. */
static void starved(void)
{
    pthread_t thread = truth_thread("loser", lose_races, NULL);
    for (int round = 1; round <= ROUNDS; round++) {
        await_sleepers(1);
        truth_sleep_us(HOLD_US);
        word = round < ROUNDS ? 2 : 0;
        syscall(SYS_futex, &word, WAKE, 1);
    }
    pthread_join(thread, NULL);
    printf("{\"address\": \"%p\", \"longest_ns\": %lld}\n", (void *)&word, longest_ns);
}

static NOINLINE void *read_news(void *unused)
{
    pthread_mutex_lock(&gate);
    arrive();
    while (!since_ns)
        pthread_cond_wait(&news, &gate);
    total_ns += truth_now_ns() - since_ns;
    truth_sleep_us(HOLD_US);
    pthread_mutex_unlock(&gate);
    return unused;
}

/* As glibc did it up to 2.24: one is woken, and the rest are moved to the mutex. */
static NOINLINE void *read_news_by_hand(void *unused)
{
    arrive();
    syscall(SYS_futex, &condition, WAIT, 0, NULL);
    total_ns += truth_now_ns() - since_ns;
    truth_sleep_us(HOLD_US);
    syscall(SYS_futex, &word, WAKE, 1);
    return unused;
}

/* Threads idle on a condition for a while, and after a broadcast queue for its mutex. */
static void broadcast(int by_hand)
{
    pthread_t threads[CROWD];
    for (int i = 0; i < CROWD; i++) {
        threads[i] = truth_thread("reader", by_hand ? read_news_by_hand : read_news, NULL);
        await_sleepers(i + 1);
    }
    truth_sleep_us(5L * HOLD_US);
    since_ns = truth_now_ns();
    if (by_hand)
        syscall(SYS_futex, &condition, CMP_REQUEUE, 1, CROWD, &word, 0);
    else
        pthread_cond_broadcast(&news);
    for (int i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    printf("{\"address\": \"%p\", \"least_ns\": %lld, \"most_ns\": %lld}\n",
           by_hand ? (void *)&word : (void *)&gate, CROWD * (CROWD - 1) / 2 * 1000LL * HOLD_US,
           total_ns);
}

/* Three shared segments, mapped in turn at one address. Each has a new holder, and one waiter for
 * all. */
static void segments(void)
{
    void *place = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 3; i++) {
        int fd = memfd_create("segment", 0);
        if (ftruncate(fd, 4096) != 0)
            abort();
        struct {
            pthread_mutex_t mutex;
            volatile int held, calling, done;
        } *shared = mmap(place, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
        pthread_mutexattr_t between;
        pthread_mutexattr_init(&between);
        pthread_mutexattr_setpshared(&between, PTHREAD_PROCESS_SHARED);
        pthread_mutex_init(&shared->mutex, &between);
        int child = fork();
        for (int round = 1; round <= ROUNDS; round++) {
            if (!child) {
                pthread_mutex_lock(&shared->mutex);
                shared->held = round;
                while (shared->calling < round || !truth_is_asleep(getppid(), getppid()))
                    truth_sleep_us(200);
                pthread_mutex_unlock(&shared->mutex);
                while (shared->done < round)
                    truth_sleep_us(200);
            } else {
                while (shared->held < round)
                    truth_sleep_us(200);
                shared->calling = round;
                pthread_mutex_lock(&shared->mutex);
                pthread_mutex_unlock(&shared->mutex);
                shared->done = round;
            }
        }
        if (!child)
            _exit(0);
        waitpid(child, NULL, 0);
    }
    printf("{\"address\": \"%p\", \"waits\": %d}\n", place, 3 * ROUNDS);
}

static void *visit(void *unused)
{
    arrive();
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    return unused;
}

static void *chatter(void *unused)
{
    for (;;)
        poll(NULL, 0, 30);
    return unused;
}

static NOINLINE void *hold_once(void *unused)
{
    pthread_mutex_lock(&gate);
    arrive();
    poll(NULL, 0, 500);
    pthread_mutex_unlock(&gate);
    return unused;
}

/* Among many idle sleeps, one of a holder, which began before anybody wanted the lock. */
static void napper(void)
{
    for (int i = 0; i < 100; i++)
        truth_thread("idler", chatter, NULL);
    truth_sleep_us(300000);
    truth_thread("holder", hold_once, NULL);
    await_sleepers(1);
    visit(NULL);
    puts("{}");
}

/* More threads come and go than the tracer has room for at once. Each waits once. */
static void churn(int count)
{
    for (int i = 0; i < count; i++) {
        arrived = tids[0] = 0;
        pthread_mutex_lock(&gate);
        pthread_t thread = truth_thread("visitor", visit, NULL);
        while (!tids[0] || !truth_is_asleep(getpid(), tids[0]))
            truth_sleep_us(1);
        pthread_mutex_unlock(&gate);
        pthread_join(thread, NULL);
    }
    printf("{\"address\": \"%p\", \"waits\": %d}\n", (void *)&gate, count);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "starved") == 0)
        starved();
    else if (strcmp(name, "broadcast") == 0 || strcmp(name, "by-hand") == 0)
        broadcast(strcmp(name, "by-hand") == 0);
    else if (strcmp(name, "segments") == 0)
        segments();
    else if (strcmp(name, "napper") == 0)
        napper();
    else if (strcmp(name, "churn") == 0 && argc > 2)
        churn((int)strtol(argv[2], NULL, 10));
    else
        return 2;
    return 0;
}
