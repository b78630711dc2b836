/* Holders whose last act is the unlock, so that their frames are gone when they wake a waiter. */
#include "truth.h"

static pthread_mutex_t direct_lock, wrapped_lock;

NOINLINE void hold_direct(void)
{
    pthread_mutex_lock(&direct_lock);
    truth_sleep_us(2000);
    pthread_mutex_unlock(&direct_lock); /* line: hold_direct */
}

NOINLINE void release(pthread_mutex_t *lock)
{
    pthread_mutex_unlock(lock);
}

NOINLINE void hold_wrapped(void)
{
    pthread_mutex_lock(&wrapped_lock);
    truth_sleep_us(2000);
    release(&wrapped_lock);
}

void *direct(void *unused)
{
    while (!truth_stopping) {
        hold_direct();
        truth_sleep_us(100);
    }
    return unused;
}

void *wrapped(void *unused)
{
    while (!truth_stopping) {
        hold_wrapped();
        truth_sleep_us(100);
    }
    return unused;
}

int main(void)
{
    for (int i = 0; i < 2; i++) {
        truth_thread("direct", direct, NULL);
        truth_thread("wrapped", wrapped, NULL);
    }
    truth_serve();
    printf("{\"direct\": \"%p\", \"wrapped\": \"%p\"}\n", (void *)&direct_lock,
           (void *)&wrapped_lock);
    return 0;
}
