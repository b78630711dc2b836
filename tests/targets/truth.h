/* What test targets share. A target prints "ready" once it is at work, runs until SIGTERM or until
 * the seconds in its TRUTH_SECONDS variable have passed, and prints what it knows as one line of
 * JSON. Valid as C and as C++. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile sig_atomic_t truth_stopping;

static inline long long truth_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline long long truth_now_ns(void)
{
    return truth_clock_ns(CLOCK_MONOTONIC);
}

static inline void truth_sleep_us(long us)
{
    struct timespec pause = {us / 1000000, us % 1000000 * 1000};
    nanosleep(&pause, NULL);
}

static inline void truth_spin_us(long us)
{
    for (long long end_ns = truth_now_ns() + us * 1000; truth_now_ns() < end_ns;)
        continue;
}

/* Whether that thread is off the CPUs and their queues, in a syscall. */
static inline int truth_is_asleep(int pid, int tid)
{
    char path[64], first = 'r';
    snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", pid, tid);
    int fd = open(path, O_RDONLY);
    int asleep = read(fd, &first, 1) == 1 && first >= '0' && first <= '9';
    close(fd);
    return asleep;
}

static inline pthread_t truth_thread(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        abort();
    pthread_setname_np(thread, name);
    return thread;
}

static inline void truth_stop(int number)
{
    (void)number;
    truth_stopping = 1;
}

/* Says "ready", and returns when it is time to stop. */
static inline void truth_serve(void)
{
    const char *seconds = getenv("TRUTH_SECONDS");
    long long end_ns = truth_now_ns() + (long long)((seconds ? strtod(seconds, NULL) : 600) * 1e9);
    signal(SIGTERM, truth_stop);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready");
    fflush(stdout);
    while (!truth_stopping && truth_now_ns() < end_ns)
        truth_sleep_us(10000);
    truth_stopping = 1;
}
