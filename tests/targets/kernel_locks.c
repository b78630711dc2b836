/* Usage: kernel_locks DIRECTORY
 * Has threads meet at one sleeping kernel lock after another, until they have slept there often
 * enough. They share one CPU, since a waiter spins for as long as the holder runs. */
#include "truth.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    SLEEPS = 8,
    BULK_BYTES = 1 << 20,
    PAGE_BYTES = 4096,
};

static char bulk[BULK_BYTES];
static int data, shared, ends[2], sockets[2];
static volatile int enough;
static volatile long sink;

static char *map(size_t bytes, int flags)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static NOINLINE void remap_table(void)
{
    static char *table;
    if (!table)
        table = map(16L * BULK_BYTES, MAP_POPULATE);
    sink = mprotect(table, 16L * BULK_BYTES, PROT_READ);
    sink = mprotect(table, 16L * BULK_BYTES, PROT_READ | PROT_WRITE);
}

static NOINLINE void map_page(void)
{
    sink = munmap(map(PAGE_BYTES, 0), PAGE_BYTES);
}

/* The first write to a new mapping takes the whole address space's lock, even where faults have
 * locks of their own. */
static NOINLINE void touch_page(void)
{
    char *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, data, 0);
    truth_sleep_us(100);
    *(volatile char *)page = 1;
    sink = munmap(page, PAGE_BYTES);
}

static NOINLINE void write_bulk(void)
{
    sink = pwrite(data, bulk, sizeof bulk, 0);
}

static NOINLINE void write_byte(void)
{
    sink = pwrite(data, bulk, 1, 0);
}

static NOINLINE void read_bulk(void)
{
    lseek(shared, 0, SEEK_SET);
    sink = read(shared, bulk, sizeof bulk);
}

static NOINLINE void ask_position(void)
{
    sink = lseek(shared, 0, SEEK_CUR);
}

/* It keeps the pipe's lock while it waits for the socket. */
static NOINLINE void fill_pipe(void)
{
    sink = splice(sockets[0], NULL, ends[1], NULL, 1, 0);
}

static NOINLINE void sip_pipe(void)
{
    sink = write(ends[1], bulk, 1);
    sink = read(ends[0], bulk, 1);
}

static NOINLINE void churn_names(void)
{
    sink = link("data", "first");
    sink = unlink("first");
}

static NOINLINE void add_name(void)
{
    sink = link("data", "second");
    sink = unlink("second");
}

static void *repeat(void *step)
{
    while (!enough)
        ((void (*)(void))step)();
    return NULL;
}

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* `own` sleeps of each step are not for the lock. */
static void meet(void (*holder)(void), void (*waiter)(void), int own)
{
    enough = 0;
    pthread_t thread = truth_thread("holder", repeat, (void *)holder);
    for (int met = 0; met < SLEEPS;) {
        truth_sleep_us(200);
        long before = sleeps();
        waiter();
        met += sleeps() - before > own;
    }
    enough = 1;
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    if (argc < 2 || chdir(argv[1]) != 0 || pipe(ends) != 0)
        return 2;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    data = open("data", O_RDWR | O_CREAT, 0600);
    shared = open("data", O_RDONLY);
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 2000},
               sizeof(struct timeval));
    write_bulk();
    meet(remap_table, map_page, 0);
    meet(remap_table, touch_page, 1);
    meet(write_bulk, write_byte, 0);
    meet(read_bulk, ask_position, 0);
    meet(fill_pipe, sip_pipe, 0);
    meet(churn_names, add_name, 0);
    printf("{\"sleeps\": %d}\n", SLEEPS);
    return 0;
}
