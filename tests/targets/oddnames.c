/* A contended lock whose threads, function and variable have names that would be markup, quoting
 * or terminal commands if they were not kept as text. */
#include "truth.h"

pthread_mutex_t lock __asm__("\"</script>lock\"");

NOINLINE void take(void) __asm__("\"</script>take';\xff\033M 7\"");

void take(void)
{
    pthread_mutex_lock(&lock);
    truth_sleep_us(2000);
    pthread_mutex_unlock(&lock);
    truth_sleep_us(500);
}

static void *work(void *unused)
{
    while (!truth_stopping)
        take();
    return unused;
}

int main(void)
{
    static const char *const names[] = {"</script><img>", "\033]0;x\a\"'\\", "\xff\xc2\x9b;\n%s"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        pthread_detach(truth_thread(names[i], work, NULL));
    truth_serve();
    puts("{}");
    return 0;
}
