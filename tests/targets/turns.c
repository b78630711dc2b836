/* Usage: turns DIRECTORY [stuck]
 * Every way to sleep for a lock, each with a holder and a waiter that take ROUNDS turns in step. So
 * the number of waits is known, and their total lies between the time for which the waiter was seen
 * asleep and the time that its calls took. With "stuck", it says "ready" once all the waiters are
 * asleep for the first time, and the holders go on at SIGUSR1. */
#include "truth.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdint.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    ROUNDS = 10,
    HOLD_US = 4000,
    NR_FUTEX_WAITV = 449,
    NR_FUTEX_WAKE = 454,
    NR_FUTEX_WAIT = 455,
    NR_FUTEX_REQUEUE = 456,
    PRIVATE_U32 = 2 | FUTEX_PRIVATE_FLAG,
    WITH_NODE = 4,
};

typedef struct {
    uint64_t value, address;
    uint32_t flags, reserved;
} Entry;

typedef struct Form Form;
struct Form {
    uint32_t word, node, other, spare;
    pthread_mutex_t mutex;
    const char *name;
    /* `side` is 0 for the holder, and 1 for the waiter. */
    void (*take)(Form *form, int side), (*give)(Form *form, int side);
    int outside; /* the holder is another process */
    int fds[2], go[2], done[2];
    volatile int waiter, calling, asleep;
    int holder, rounds;
    long long least_ns, most_ns;
} __attribute__((aligned(256)));

static int semaphores, main_pid;
static volatile int *opening;

static void take_mutex(Form *form, int side)
{
    (void)side;
    pthread_mutex_lock(&form->mutex);
}

static void give_mutex(Form *form, int side)
{
    (void)side;
    pthread_mutex_unlock(&form->mutex);
}

static void take_flock(Form *form, int side)
{
    flock(form->fds[side], LOCK_EX);
}

static void give_flock(Form *form, int side)
{
    flock(form->fds[side], LOCK_UN);
}

static void take_range(Form *form, int side)
{
    lseek(form->fds[side], 90, SEEK_SET);
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_CUR, .l_start = 10, .l_len = 50};
    fcntl(form->fds[side], form->outside ? F_SETLKW : F_OFD_SETLKW, &range);
}

static void give_range(Form *form, int side)
{
    struct flock all = {.l_type = F_UNLCK};
    fcntl(form->fds[side], form->outside ? F_SETLK : F_OFD_SETLK, &all);
}

static void take_sysv(Form *form, int side)
{
    (void)form, (void)side;
    struct sembuf ops[] = {{0, 1, 0}, {2, -1, 0}};
    semop(semaphores, ops, 2);
}

static void give_sysv(Form *form, int side)
{
    (void)form, (void)side;
    semop(semaphores, &(struct sembuf){2, 1, 0}, 1);
}

static Entry entry_of(uint32_t *word, uint32_t value)
{
    return (Entry){value, (uintptr_t)word, PRIVATE_U32, 0};
}

static int flags_of(const Form *form)
{
    return PRIVATE_U32 | (strcmp(form->name, "numa") == 0 ? WITH_NODE : 0);
}

static void take_new(Form *form, int side)
{
    if (side)
        syscall(NR_FUTEX_WAIT, &form->word, 2UL, 0xffffffffUL, flags_of(form), NULL, 0);
}

static void give_new(Form *form, int side)
{
    if (!side)
        syscall(NR_FUTEX_WAKE, &form->word, 0xffffffffUL, 1, flags_of(form));
}

static void give_by_requeue(Form *form, int side)
{
    Entry entries[] = {entry_of(&form->word, 2), entry_of(&form->other, 0)};
    if (!side)
        syscall(NR_FUTEX_REQUEUE, entries, 0, 1, 0);
}

static void take_list(Form *form, int side)
{
    Entry entries[] = {entry_of(&form->other, 0), entry_of(&form->word, 2)};
    if (side)
        syscall(NR_FUTEX_WAITV, entries, 2, 0, NULL, 0);
}

static void give_plain(Form *form, int side)
{
    if (!side)
        syscall(SYS_futex, &form->word, FUTEX_WAKE_PRIVATE, 1);
}

static const Form models[] = {
    {.name = "mutex", .take = take_mutex, .give = give_mutex},
    {.name = "flock", .take = take_flock, .give = give_flock},
    {.name = "outside", .take = take_flock, .give = give_flock, .outside = 1},
    {.name = "posix", .take = take_range, .give = give_range, .outside = 1},
    {.name = "ofd", .take = take_range, .give = give_range},
    {.name = "sysv", .take = take_sysv, .give = give_sysv},
    {.name = "futex2", .take = take_new, .give = give_new},
    {.name = "numa", .take = take_new, .give = give_new},
    {.name = "requeue", .take = take_new, .give = give_by_requeue},
    {.name = "waitv", .take = take_list, .give = give_plain},
};
enum {
    FORMS = sizeof models / sizeof *models
};

static int kernel_has(Form *form)
{
    if (form->take == take_list)
        return syscall(NR_FUTEX_WAITV, NULL, 0, 0, NULL, 0) >= 0 || errno != ENOSYS;
    return form->take != take_new ||
           syscall(NR_FUTEX_WAKE, &form->word, 0xffffffffUL, 1, flags_of(form)) >= 0;
}

static void pass(int fd, int writes)
{
    char byte = 0;
    if ((writes ? write(fd, &byte, 1) : read(fd, &byte, 1)) != 1)
        _exit(1);
}

static NOINLINE void dawdle(void)
{
    truth_sleep_us(HOLD_US);
    __asm__ volatile("");
}

static NOINLINE void *hold(void *argument)
{
    Form *form = argument;
    for (int round = 0; round < form->rounds; round++) {
        form->take(form, 0);
        pass(form->go[1], 1);
        while (!form->calling || !truth_is_asleep(main_pid, form->waiter))
            truth_sleep_us(200);
        long long since_ns = truth_now_ns();
        form->asleep = 1;
        do
            dawdle();
        while (!*opening);
        form->least_ns += truth_now_ns() - since_ns;
        form->give(form, 0);
        pass(form->done[0], 0);
    }
    return NULL;
}

static NOINLINE void *want(void *argument)
{
    Form *form = argument;
    form->waiter = (int)syscall(SYS_gettid);
    for (int round = 0; round < form->rounds; round++) {
        pass(form->go[0], 0);
        long long since_ns = truth_now_ns();
        form->calling = 1;
        form->take(form, 1);
        form->calling = 0;
        form->most_ns += truth_now_ns() - since_ns;
        form->give(form, 1);
        pass(form->done[1], 1);
    }
    return NULL;
}

static void open_up(int number)
{
    *opening = number;
}

int main(int argc, char **argv)
{
    Form *forms = mmap(NULL, sizeof models + sizeof(int), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (argc < 2 || chdir(argv[1]) != 0)
        return 2;
    opening = (int *)(forms + FORMS);
    *opening = argc == 2;
    signal(SIGUSR1, open_up);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    main_pid = getpid();
    semaphores = semget(IPC_PRIVATE, 3, 0600);
    give_sysv(NULL, 0);
    for (Form *form = forms; form < forms + FORMS; form++) {
        *form = models[form - forms];
        form->word = 2;
        form->node = -1;
        form->rounds = !kernel_has(form) ? 0 : argc == 2 ? ROUNDS : 1;
        for (int side = 0; side < 2; side++)
            form->fds[side] = open(form->name, O_RDWR | O_CREAT, 0600);
        if (pipe(form->go) != 0 || pipe(form->done) != 0)
            return 1;
        int child = form->outside ? fork() : -1;
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            prctl(PR_SET_NAME, "backup");
            hold(form);
            _exit(0);
        }
        form->holder = child;
    }
    pthread_t threads[FORMS][2];
    for (int i = 0; i < FORMS; i++) {
        threads[i][1] = truth_thread("waiter", want, &forms[i]);
        if (!forms[i].outside)
            threads[i][0] = truth_thread("holder", hold, &forms[i]);
        while (forms[i].rounds && !forms[i].asleep)
            truth_sleep_us(1000);
    }
    puts("ready");
    fflush(stdout);
    for (int i = 0; i < FORMS; i++) {
        const Form *form = &forms[i];
        pthread_join(threads[i][1], NULL);
        if (form->outside)
            waitpid(form->holder, NULL, 0);
        else
            pthread_join(threads[i][0], NULL);
        printf("%s\"%s\": {\"address\": \"%p\", \"id\": %d, \"holder\": %d, \"waits\": %d, "
               "\"least_ns\": %lld, \"most_ns\": %lld}",
               i ? ", " : "{", form->name,
               form->take == take_mutex ? (void *)&form->mutex : (void *)&form->word, semaphores,
               form->holder, form->rounds, form->least_ns, form->most_ns);
    }
    puts("}");
    return semctl(semaphores, 0, IPC_RMID);
}
