/* One long hold with two waiters, one of them timed, from before "ready" until SIGUSR1. */
#include "truth.h"

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static volatile sig_atomic_t held, opening;

static void open_gate(int number)
{
    opening = number;
}

static void *keeper(void *unused)
{
    pthread_mutex_lock(&gate);
    held = 1;
    while (!opening)
        truth_sleep_us(5000);
    pthread_mutex_unlock(&gate);
    return unused;
}

static void *patient(void *unused)
{
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    return unused;
}

static void *timed(void *unused)
{
    struct timespec until = {time(NULL) + 3600, 0};
    if (pthread_mutex_timedlock(&gate, &until) == 0)
        pthread_mutex_unlock(&gate);
    return unused;
}

int main(void)
{
    signal(SIGUSR1, open_gate);
    pthread_detach(truth_thread("keeper", keeper, NULL));
    while (!held)
        truth_sleep_us(1000);
    pthread_detach(truth_thread("patient", patient, NULL));
    pthread_detach(truth_thread("timed", timed, NULL));
    truth_serve();
    puts("{}");
    return 0;
}
