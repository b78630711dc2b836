/* Threads that live for one critical section each. With "headless" the main thread exits, and with
 * a number that many idle threads stand by. */
#include "truth.h"

#include <semaphore.h>
#include <string.h>

enum {
    BATCH = 4
};

static pthread_mutex_t till = PTHREAD_MUTEX_INITIALIZER;
static sem_t never;

NOINLINE void *visit(void *unused)
{
    pthread_mutex_lock(&till);
    truth_sleep_us(3000);
    pthread_mutex_unlock(&till);
    return unused;
}

static void *usher(void *unused)
{
    for (;;) {
        pthread_t visitors[BATCH];
        for (int i = 0; i < BATCH; i++)
            visitors[i] = truth_thread("visitor", visit, NULL);
        for (int i = 0; i < BATCH; i++)
            pthread_join(visitors[i], NULL);
    }
    return unused;
}

static void *idle(void *unused)
{
    sem_wait(&never);
    return unused;
}

static void *serve(void *main_thread)
{
    if (main_thread)
        pthread_join(*(pthread_t *)main_thread, NULL);
    truth_serve();
    printf("{\"address\": \"%p\"}\n", (void *)&till);
    exit(0);
}

int main(int argc, char **argv)
{
    static pthread_t main_thread;
    const char *mode = argc > 1 ? argv[1] : "";
    sem_init(&never, 0, 0);
    for (long i = strtol(mode, NULL, 10); i > 0; i--)
        truth_thread("idler", idle, NULL);
    truth_thread("usher", usher, NULL);
    if (strcmp(mode, "headless") != 0)
        serve(NULL);
    main_thread = pthread_self();
    truth_thread("server", serve, &main_thread);
    pthread_exit(NULL);
}
