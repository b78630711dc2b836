/* Threads that meet the scheduler in known ways. Each argument starts one thread of that name:
 * "blocker" keeps sleeping, "sleeper" stays asleep, "hog" never sleeps, "toucher" faults pages in,
 * and "churner" starts threads that sleep five times and exit. */
#include "truth.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void *blocker(void *unused)
{
    while (!truth_stopping)
        truth_sleep_us(40000);
    return unused;
}

static void *sleeper(void *unused)
{
    while (!truth_stopping)
        truth_sleep_us(60000000);
    return unused;
}

static void *hog(void *unused)
{
    while (!truth_stopping)
        continue;
    return unused;
}

static void *toucher(void *unused)
{
    enum {
        BYTES = 64 * 4096
    };
    while (!truth_stopping) {
        char *pages = mmap(NULL, BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED)
            abort();
        memset(pages, 1, BYTES);
        munmap(pages, BYTES);
        truth_sleep_us(1000);
    }
    return unused;
}

static void *mayfly(void *unused)
{
    prctl(PR_SET_NAME, "mayfly");
    for (int i = 0; i < 5; i++)
        truth_sleep_us(2000);
    return unused;
}

static long mayflies;

static void *churner(void *unused)
{
    for (; !truth_stopping; mayflies++)
        pthread_join(truth_thread("mayfly", mayfly, NULL), NULL);
    return unused;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void *(*run)(void *);
    } kinds[] = {{"blocker", blocker},
                 {"sleeper", sleeper},
                 {"hog", hog},
                 {"toucher", toucher},
                 {"churner", churner}};
    pthread_t threads[argc];
    int count = 0;
    for (int i = 1; i < argc; i++)
        for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
            if (strncmp(argv[i], kinds[k].name, strlen(kinds[k].name)) == 0)
                threads[count++] = truth_thread(argv[i], kinds[k].run, NULL);
    truth_serve();
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"mayflies\": %ld, \"minor_faults\": %ld, \"cpu_ns\": %lld}\n", mayflies,
           usage.ru_minflt, truth_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}
