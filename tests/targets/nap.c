/* For shop.py, which cannot read the clock between waking and taking the GIL. */
#include <time.h>
#include <unistd.h>

long long nap(int microseconds);

long long nap(int microseconds)
{
    struct timespec now;
    usleep(microseconds);
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
