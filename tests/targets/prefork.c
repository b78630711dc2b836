/* Three processes that contend for one process-shared mutex, each at an address of its own. */
#include "truth.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum {
    WORKERS = 3,
    PAGE_BYTES = 4096
};

typedef struct {
    long served;
    pthread_mutex_t mu;
    _Atomic int started;
    void *addresses[WORKERS];
} Board;

NOINLINE void post_score(Board *board)
{
    pthread_mutex_lock(&board->mu);
    truth_sleep_us(5000);
    pthread_mutex_unlock(&board->mu);
    truth_sleep_us(1000);
}

static void work(int fd, int index)
{
    char *space = mmap(NULL, WORKERS * PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Board *board = mmap(space + index * PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_FIXED, fd, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    board->addresses[index] = &board->mu;
    board->started++;
    for (;;)
        post_score(board);
}

int main(void)
{
    int fd = memfd_create("board", 0), pids[WORKERS];
    if (ftruncate(fd, PAGE_BYTES) != 0)
        return 1;
    Board *board = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&board->mu, &attributes);
    for (int i = 0; i < WORKERS; i++)
        if ((pids[i] = fork()) == 0)
            work(fd, i);
    while (board->started < WORKERS)
        truth_sleep_us(1000);
    truth_serve();
    printf("{\"pids\": [%d, %d, %d], \"addresses\": [\"%p\", \"%p\", \"%p\"]}\n", pids[0], pids[1],
           pids[2], board->addresses[0], board->addresses[1], board->addresses[2]);
    return 0;
}
