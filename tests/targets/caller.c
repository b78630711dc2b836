/* Makes a fixed set of syscalls in two threads, with one slow call, and exits. The argument is the
 * number of rounds for each thread. */
#include "truth.h"

#include <poll.h>
#include <sys/syscall.h>

static long rounds;

static void *worker(void *unused)
{
    prctl(PR_SET_NAME, "worker");
    for (long i = 0; i < rounds; i++) {
        syscall(SYS_getppid);
        syscall(SYS_fsync, -1);
    }
    return unused;
}

int main(int argc, char **argv)
{
    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        if (pthread_create(&threads[i], NULL, worker, NULL) != 0)
            abort();
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    long long start_ns = truth_now_ns();
    poll(NULL, 0, 200);
    printf("{\"poll_ns\": %lld}\n", truth_now_ns() - start_ns);
    return 7;
}
