/* Threads that wait for good, each in its own way and for a lock of its own, which main holds. */
#include "truth.h"

#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>

#define DEEP_FRAMES 10000
#define ALWAYS_INLINE __attribute__((always_inline)) inline

typedef pthread_mutex_t Latch;

pthread_mutex_t plain;
static struct {
    char tag;
    struct {
        long items;
        Latch mu;
    } shards[3][5];
    union {
        long words[8];
        struct {
            long pad;
            pthread_mutex_t inner;
        };
    } either;
    pthread_rwlock_t rw;
    sem_t permits;
} table;
static pthread_mutex_t row[4];
static _Alignas(8) char arena[256];
static volatile int after; /* work that follows a call keeps it from becoming a jump */

static ALWAYS_INLINE void innermost(void)
{
    pthread_mutex_lock(&plain); /* line: innermost */
    after++;
}

static ALWAYS_INLINE void middle(void)
{
    innermost(); /* line: middle */
    after++;
}

NOINLINE void outer(void)
{
    middle(); /* line: outer */
    after++;
}

static void *inlining(void *unused)
{
    outer(); /* line: inlining */
    after++;
    return unused;
}

NOINLINE void in_handler(int number)
{
    pthread_mutex_lock(&table.shards[2][3].mu);
    after += number;
}

static void *signalled(void *unused)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
    raise(SIGUSR1);
    after++;
    return unused;
}

NOINLINE void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        pthread_mutex_lock(&row[2]);
    after++;
}

static void *deep(void *unused)
{
    recurse(DEEP_FRAMES);
    after++;
    return unused;
}

NOINLINE void next_id(pthread_mutex_t **where)
{
    static pthread_mutex_t guard;
    *where = &guard;
}

NOINLINE void dispatch(int choice, pthread_mutex_t *lock)
{
    switch (choice) {
    case 0:
        after += 3;
        break;
    case 1:
        truth_sleep_us(1);
        break;
    case 2:
        pthread_mutex_lock(lock);
        break;
    case 3:
        truth_spin_us(1);
        break;
    case 4:
        after ^= getpid();
        break;
    default:
        after *= 5;
    }
    after++;
}

static void *switching(void *lock)
{
    static volatile int choice = 2;
    dispatch(choice, lock);
    after++;
    return NULL;
}

static void *reading(void *unused)
{
    pthread_rwlock_rdlock(&table.rw);
    after++;
    return unused;
}

static void *permitted(void *unused)
{
    sem_wait(&table.permits);
    after++;
    return unused;
}

/* As a JIT compiler would write it, with a frame pointer and no tables: calls rsi with rdi. */
static void *jitted(void *lock)
{
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ((void (*)(void *, int (*)(pthread_mutex_t *)))page)(lock, pthread_mutex_lock);
    after++;
    return NULL;
}

static void start(const char *name, void *(*run)(void *), pthread_mutex_t *lock)
{
    pthread_attr_t roomy;
    pthread_t thread;
    pthread_attr_init(&roomy);
    pthread_attr_setstacksize(&roomy, 4 << 20);
    if (lock)
        pthread_mutex_lock(lock);
    pthread_create(&thread, &roomy, run, lock);
    pthread_setname_np(thread, name);
}

int main(void)
{
    pthread_mutex_t *local;
    next_id(&local);
    sem_init(&table.permits, 0, 0);
    pthread_rwlock_wrlock(&table.rw);
    start("inlining", inlining, &plain);
    start("signalled", signalled, &table.shards[2][3].mu);
    start("deep", deep, &row[2]);
    start("local", switching, local);
    start("union", switching, &table.either.inner);
    start("arena", switching, (pthread_mutex_t *)(arena + 64));
    start("heap", switching, calloc(1, sizeof(pthread_mutex_t)));
    start("jitted", jitted, &row[1]);
    start("reading", reading, NULL);
    start("permitted", permitted, NULL);
    truth_serve();
    printf("{\"rw\": \"%p\"}\n", (void *)&table.rw);
    return 0;
}
