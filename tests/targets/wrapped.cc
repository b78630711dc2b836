// Locks behind layers whose names say nothing. In each form slow_FORM() causes the waiting and
// quick_FORM() suffers it, and each form's lock is on the heap, where it has no name of its own.
#include "truth.h"

#include <cstring>

#define NAMED extern "C" __attribute__((noipa))

static pthread_mutex_t *locks = new pthread_mutex_t[8]();
static volatile long turns;

#define FORM(name, hold)                                                                           \
    NAMED void slow_##name()                                                                       \
    {                                                                                              \
        hold(truth_sleep_us(8000));                                                                \
        turns = turns + 1;                                                                         \
    }                                                                                              \
    NAMED void quick_##name()                                                                      \
    {                                                                                              \
        hold(turns = turns + 1);                                                                   \
        turns = turns + 1;                                                                         \
    }

// Two layers, of which the inner one reports errors.
NAMED void complain(int error)
{
    fprintf(stderr, "%s\n", strerror(error));
}
NAMED void enter(pthread_mutex_t *lock)
{
    if (int error = pthread_mutex_lock(lock))
        complain(error);
}
NAMED void leave(pthread_mutex_t *lock)
{
    if (int error = pthread_mutex_unlock(lock))
        complain(error);
}
NAMED void begin_work()
{
    enter(&locks[0]);
    turns = turns + 1;
}
NAMED void end_work()
{
    leave(&locks[0]);
    turns = turns + 1;
}
#define LAYERED(work) begin_work(), (void)(work), end_work()
FORM(layered, LAYERED)

// A guard that is inlined, and a method that hands it out.
struct Ticket {
    pthread_mutex_t *held;
    explicit Ticket(pthread_mutex_t *lock) : held(lock)
    {
        pthread_mutex_lock(held);
    }
    ~Ticket()
    {
        pthread_mutex_unlock(held);
    }
};
static inline Ticket admit()
{
    return Ticket(&locks[1]);
}
#define GUARDED(work) (admit(), (void)(work))
FORM(guarded, GUARDED)

// A table of methods, reached by tail calls.
static int (*volatile methods[])(pthread_mutex_t *) = {pthread_mutex_lock, pthread_mutex_unlock};
NAMED void occupy(pthread_mutex_t *lock)
{
    methods[0](lock);
}
NAMED void vacate(pthread_mutex_t *lock)
{
    methods[1](lock);
}
#define TABLED(work) occupy(&locks[2]), (void)(work), vacate(&locks[2])
FORM(tabled, TABLED)

// Called through a pointer, and gone from the stack by the time that they unlock.
NAMED void slow_lost()
{
    pthread_mutex_lock(&locks[3]);
    truth_sleep_us(8000);
    pthread_mutex_unlock(&locks[3]);
}
NAMED void quick_lost()
{
    pthread_mutex_lock(&locks[3]);
    turns = turns + 1;
    pthread_mutex_unlock(&locks[3]);
}

// No wrapper: a whole critical section, however small, and with several callers.
NAMED void quick_small()
{
    pthread_mutex_lock(&locks[4]);
    turns = turns + 1;
    pthread_mutex_unlock(&locks[4]);
}
NAMED void slow_small()
{
    pthread_mutex_lock(&locks[4]);
    truth_sleep_us(8000);
    pthread_mutex_unlock(&locks[4]);
    turns = turns + 1;
}
NAMED void one_caller()
{
    quick_small();
    turns = turns + 1;
}
NAMED void another_caller()
{
    quick_small();
    turns = turns + 2;
}

// gcc inlines the test, and leaves the rest in a part of its own.
static volatile bool enabled = true;
extern "C" void split()
{
    if (__builtin_expect(!enabled, 1))
        return;
    for (int i = 0; i < 2; i++) {
        pthread_mutex_lock(&locks[5]);
        truth_sleep_us(2000);
        pthread_mutex_unlock(&locks[5]);
        truth_sleep_us(100);
    }
}
NAMED void call_split()
{
    split();
    split();
    turns = turns + 1;
}

static void *repeat(void *step)
{
    while (!truth_stopping) {
        (*(void (**)())step)();
        truth_sleep_us(2000);
    }
    return nullptr;
}

int main()
{
    static void (*steps[])() = {slow_layered, quick_layered, slow_guarded,   quick_guarded,
                                slow_tabled,  quick_tabled,  slow_lost,      quick_lost,
                                slow_small,   one_caller,    another_caller, call_split,
                                call_split};
    for (auto &step : steps)
        truth_thread("worker", repeat, &step);
    truth_serve();
    _exit(0);
}
