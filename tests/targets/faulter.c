/* Takes a known number of page faults once it is told to stop: half in a thread that was there all
 * along, and half in a new one. */
#include "truth.h"

#include <sys/mman.h>

enum {
    PAGES = 10000,
    PAGE_BYTES = 4096
};

static void *fault(void *unused)
{
    while (!truth_stopping)
        truth_sleep_us(10000);
    char *memory =
        mmap(NULL, PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
    for (int i = 0; i < PAGES; i++)
        ((volatile char *)memory)[i * PAGE_BYTES] = 1;
    return unused;
}

int main(void)
{
    pthread_t old = truth_thread("old", fault, NULL);
    truth_serve();
    pthread_join(old, NULL);
    pthread_join(truth_thread("new", fault, NULL), NULL);
    printf("{\"faults\": %d}\n", 2 * PAGES);
    return 0;
}
