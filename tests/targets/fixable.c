/* Programs that one lock holds back, each with the change that a report should lead to.
 * Usage: fixable CASE SECONDS [fixed]. Link with -lsqlite3 -lcrypto. */
#include "truth.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <semaphore.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <string.h>

static int fixed;
static __thread int worker;
static __thread volatile long sink;

/* In a register, since a chain through memory runs at an erratic speed on some CPUs. */
static void compute(int steps)
{
    long value = sink;
    for (int i = 0; i < steps; i++) {
        value *= value;
        __asm__ volatile("" : "+r"(value));
    }
    sink = value;
}

/* Fixed by a state for each thread. */
NOINLINE void roll_dice(void)
{
    static __thread unsigned seed;
    for (int i = 0; i < 1000; i++)
        sink += fixed ? rand_r(&seed) : rand(); /* NOLINT(cert-*,concurrency-*) */
}

static sqlite3 *open_database(void)
{
    sqlite3 *database;
    if (sqlite3_open(":memory:", &database) != SQLITE_OK ||
        sqlite3_exec(database,
                     "create table t as with recursive n(i) as (select 1 union all select i + 1 "
                     "from n where i < 2000) select i from n",
                     NULL, NULL, NULL) != SQLITE_OK)
        abort();
    return database;
}

static sqlite3 *shared_database;

/* Fixed by a connection for each thread. */
NOINLINE void run_query(void)
{
    static __thread sqlite3_stmt *query;
    if (!query)
        sqlite3_prepare_v2(fixed ? open_database() : shared_database,
                           "select sum(i) from t where i % 3", -1, &query, NULL);
    while (sqlite3_step(query) == SQLITE_ROW)
        sink += sqlite3_column_int(query, 0);
    sqlite3_reset(query);
}

/* OpenSSL 3 looks the algorithm up at every use, under locks. Fixed by fetching it once. */
NOINLINE void sign_message(void)
{
    static __thread EVP_MD *fetched;
    if (fixed && !fetched)
        fetched = EVP_MD_fetch(NULL, "SHA256", NULL);
    unsigned char digest[EVP_MAX_MD_SIZE];
    for (int i = 0; i < 100; i++)
        EVP_Digest("message", 7, digest, NULL, fixed ? fetched : EVP_sha256(), NULL);
}

static pthread_mutex_t locks[8];

static pthread_mutex_t *lock_of_worker(void)
{
    return &locks[fixed ? worker : 0];
}

/* The threads are away for most of their time, so the lock is only a part of the limit. */
NOINLINE void think_and_write(void)
{
    pthread_mutex_lock(lock_of_worker());
    truth_sleep_us(1000);
    pthread_mutex_unlock(lock_of_worker());
    truth_sleep_us(3000);
}

/* Half of the work is under the lock, and there are more threads than CPUs. */
NOINLINE void update_half(void)
{
    pthread_mutex_lock(lock_of_worker());
    compute(60000);
    pthread_mutex_unlock(lock_of_worker());
    compute(60000);
}

NOINLINE void checksum_rows(void)
{
    compute(135000);
}

/* Nearly all of it is. */
NOINLINE void update_all(void)
{
    pthread_mutex_lock(lock_of_worker());
    compute(15000);
    checksum_rows();
    pthread_mutex_unlock(lock_of_worker());
    compute(10000);
}

NOINLINE void count_events(void)
{
    for (int i = 0; i < 100; i++) {
        pthread_mutex_t *lock = &locks[fixed ? worker * 4 : 0];
        pthread_mutex_lock(lock);
        compute(200);
        pthread_mutex_unlock(lock);
        compute(100);
    }
}

/* A background thread keeps the others out for most of the time. */
NOINLINE void compact(void)
{
    pthread_mutex_lock(&locks[fixed]);
    truth_sleep_us(20000);
    pthread_mutex_unlock(&locks[fixed]);
    truth_sleep_us(10000);
}

NOINLINE void look_up(void)
{
    pthread_mutex_lock(&locks[0]);
    sink++;
    pthread_mutex_unlock(&locks[0]);
    truth_sleep_us(200);
}

/* A quarter of the work is outside the spinlock. */
NOINLINE void tally(void)
{
    static atomic_int taken[64];
    atomic_int *lock = &taken[fixed ? worker * 32 : 0];
    while (*lock || atomic_exchange(lock, 1))
        continue;
    compute(30000);
    *lock = 0;
    compute(10000);
}

static int ledger;

/* Fixed by a byte of the file for each thread. */
NOINLINE void post_entry(void)
{
    static __thread int own;
    char path[32];
    if (!own && snprintf(path, sizeof path, "/proc/self/fd/%d", ledger) > 0)
        own = open(path, O_RDWR);
    struct flock range = {.l_type = F_WRLCK, .l_start = fixed ? worker : 0, .l_len = 1};
    fcntl(own, F_OFD_SETLKW, &range);
    truth_sleep_us(1500);
    range.l_type = F_UNLCK;
    fcntl(own, F_OFD_SETLK, &range);
    truth_sleep_us(500);
}

static sem_t permits;

NOINLINE void upload(void)
{
    sem_wait(&permits);
    truth_sleep_us(2000);
    sem_post(&permits);
    truth_sleep_us(1000);
}

NOINLINE void use_buffer(void)
{
    static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
    static int lent;
    pthread_mutex_lock(&locks[0]);
    while (lent == (fixed ? 8 : 3))
        pthread_cond_wait(&returned, &locks[0]);
    lent++;
    pthread_mutex_unlock(&locks[0]);
    truth_sleep_us(2000);
    pthread_mutex_lock(&locks[0]);
    lent--;
    pthread_mutex_unlock(&locks[0]);
    pthread_cond_signal(&returned);
    truth_sleep_us(200);
}

/* Too large for the thread's cache. Run it with an allocator that has few arenas. */
NOINLINE void allocate(void)
{
    for (int i = 0; i < 100; i++) {
        void *volatile block = malloc(100000);
        free(block);
    }
}

static const struct program {
    const char *name;
    int workers;
    void (*step)(void), (*background)(void);
} programs[] = {
    {"rand", 2, roll_dice, NULL},       {"sqlite", 4, run_query, NULL},
    {"openssl", 4, sign_message, NULL}, {"thinking", 8, think_and_write, NULL},
    {"half", 8, update_half, NULL},     {"serial", 4, update_all, NULL},
    {"brief", 2, count_events, NULL},   {"background", 4, look_up, compact},
    {"spinning", 2, tally, NULL},       {"file", 5, post_entry, NULL},
    {"semaphore", 8, upload, NULL},     {"pool", 8, use_buffer, NULL},
    {"allocator", 8, allocate, NULL},
};

static atomic_long operations;

static void *work(void *program)
{
    static atomic_int workers;
    worker = workers++;
    for (; !truth_stopping; operations++)
        ((const struct program *)program)->step();
    return NULL;
}

static void *work_in_background(void *program)
{
    while (!truth_stopping)
        ((const struct program *)program)->background();
    return NULL;
}

int main(int argc, char **argv)
{
    const struct program *program = programs, *end = programs + sizeof programs / sizeof *programs;
    while (argc > 2 && program < end && strcmp(program->name, argv[1]) != 0)
        program++;
    long seconds = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (seconds <= 0 || program == end)
        return 2;
    fixed = argc > 3;
    shared_database = open_database();
    ledger = fileno(tmpfile());
    sem_init(&permits, 0, fixed ? 8 : 2);
    for (int i = 0; i < program->workers; i++)
        truth_thread("worker", work, (void *)program);
    if (program->background)
        truth_thread("background", work_in_background, (void *)program);
    puts("ready");
    fflush(stdout);
    sleep(seconds);
    printf("%ld operations/s\n", operations / seconds);
    fflush(stdout);
    _exit(0);
}
