/* A library whose one function waits for a lock. -DNAME gives builds with the same layout and
 * different names. */
#include <pthread.h>

#ifndef NAME
#define NAME original
#endif

#define PASTE(a, b) a##b
#define LOCK_OF(name) PASTE(name, _lock)

static pthread_mutex_t LOCK_OF(NAME);
static volatile int after;

pthread_mutex_t *plugin_lock(void)
{
    return &LOCK_OF(NAME);
}

__attribute__((noinline)) static void NAME(pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
    after++;
}

void plugin_enter(pthread_mutex_t *lock)
{
    NAME(lock);
    after++;
}
