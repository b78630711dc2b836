/* Two deadlocks, of two mutexes and of a mutex and a rwlock, beside two idle workers. One of the
 * threads is inside a signal handler. It needs nothing that glibc 2.17 or musl lacks. */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static pthread_mutex_t debit = PTHREAD_MUTEX_INITIALIZER, credit = PTHREAD_MUTEX_INITIALIZER,
                       journal = PTHREAD_MUTEX_INITIALIZER, inbox = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t all_hold;
static volatile int done;

static NOINLINE void pay(int number)
{
    pthread_mutex_lock(&debit);
    pthread_barrier_wait(&all_hold);
    pthread_mutex_lock(&credit);
    done = number;
}

static NOINLINE void *pay_on_signal(void *unused)
{
    signal(SIGUSR1, pay); /* NOLINT(bugprone-signal-handler) */
    raise(SIGUSR1);
    return unused;
}

static NOINLINE void *refund(void *unused)
{
    pthread_mutex_lock(&credit);
    pthread_barrier_wait(&all_hold);
    pthread_mutex_lock(&debit);
    return unused;
}

static NOINLINE void *resize(void *unused)
{
    pthread_rwlock_wrlock(&table);
    pthread_barrier_wait(&all_hold);
    pthread_mutex_lock(&journal);
    return unused;
}

static NOINLINE void *replay(void *unused)
{
    pthread_mutex_lock(&journal);
    pthread_barrier_wait(&all_hold);
    pthread_rwlock_rdlock(&table);
    return unused;
}

static NOINLINE void *await_work(void *unused)
{
    pthread_mutex_lock(&inbox);
    while (!done)
        pthread_cond_wait(&work, &inbox);
    return unused;
}

int main(void)
{
    void *(*const roles[])(void *) = {await_work, await_work, pay_on_signal,
                                      refund,     resize,     replay};
    pthread_t thread;
    pthread_barrier_init(&all_hold, NULL, 5);
    for (unsigned i = 0; i < sizeof roles / sizeof *roles; i++)
        pthread_create(&thread, NULL, roles[i], NULL);
    pthread_barrier_wait(&all_hold);
    puts("ready");
    fflush(stdout);
    return pause();
}
