/* Prints how many hardware breakpoints perf can set in a thread. */
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_BREAKPOINT,
                                   .bp_type = HW_BREAKPOINT_RW,
                                   .bp_addr = 4096,
                                   .bp_len = HW_BREAKPOINT_LEN_4,
                                   .exclude_kernel = 1};
    int count = 0;
    while (argc > 1 &&
           syscall(SYS_perf_event_open, &attr, strtol(argv[1], NULL, 10), -1, -1, 0) >= 0)
        count++;
    printf("%d\n", count);
    return 0;
}
