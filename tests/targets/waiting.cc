// Threads that wait on conditions and semaphores for each other, and others that are only idle.
#include "truth.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <fcntl.h>
#include <functional>
#include <map>
#include <mutex>
#include <netinet/in.h>
#include <semaphore.h>
#include <semaphore>
#include <string>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <thread>

#define NAMED extern "C" NOINLINE

static void start(int count, void (*step)())
{
    for (int i = 0; i < count; i++)
        std::thread([=] {
            for (;;)
                step();
        }).detach();
}

NAMED void crunch(int steps)
{
    unsigned product = 3;
    for (int i = 0; i < steps; i++)
        asm volatile("imul %0, %0" : "+r"(product));
}

static struct Shelf {
    std::mutex mutex;
    std::condition_variable returned;
    int left = 2;
} buffers;

struct Lease {
    NOINLINE Lease()
    {
        std::unique_lock hold(buffers.mutex);
        buffers.returned.wait(hold, [] { return buffers.left > 0; });
        buffers.left--;
    }
    NOINLINE ~Lease()
    {
        std::lock_guard hold(buffers.mutex);
        buffers.left++;
        buffers.returned.notify_all();
    }
};

NAMED void upload()
{
    Lease lease;
    truth_sleep_us(2000);
}

static std::counting_semaphore<4> permits(1);
NAMED void call_out()
{
    permits.acquire();
    truth_sleep_us(2000);
    permits.release();
    truth_sleep_us(500);
}

static sem_t printer;
NAMED void print_page()
{
    sem_wait(&printer);
    truth_sleep_us(2000);
    sem_post(&printer);
}

static int sysv = -1;
static NOINLINE void change_semaphore(short by)
{
    struct sembuf change = {1, by, 0};
    if (semop(sysv, &change, 1) != 0)
        pause();
}

NAMED void update_scoreboard()
{
    change_semaphore(-1);
    truth_sleep_us(2000);
    change_semaphore(1);
    truth_sleep_us(100);
}

static std::string spool;
NAMED void rotate_spool()
{
    static thread_local int own = open(spool.c_str(), O_RDWR);
    flock(own, LOCK_EX);
    truth_sleep_us(2000);
    flock(own, LOCK_UN);
}

NAMED void fill_arena()
{
    const size_t bytes = 32 << 20;
    munmap(mmap(0, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), bytes);
}

NAMED void map_guard()
{
    munmap(mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    truth_sleep_us(100);
}

typedef void (*Job)();
struct Queue {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Job> jobs;
    NOINLINE void push(Job job)
    {
        std::unique_lock hold(mutex);
        changed.wait(hold, [&] { return jobs.size() < 8; });
        jobs.push_back(job);
        changed.notify_all();
    }
    NOINLINE Job pop()
    {
        std::unique_lock hold(mutex);
        changed.wait(hold, [&] { return !jobs.empty(); });
        Job job = jobs.front();
        jobs.pop_front();
        changed.notify_all();
        return job;
    }
};
static Queue queue, replies;

NAMED void work()
{
    queue.pop()();
    crunch(1);
}
NAMED void brief_job()
{
    truth_sleep_us(300);
}
NAMED void heavy_job()
{
    crunch(2000000);
}
NAMED void chained_job()
{
    truth_sleep_us(2000);
    queue.push(chained_job);
    crunch(1);
}
NAMED void trickle()
{
    truth_sleep_us(3000);
    queue.push(brief_job);
}
NAMED void flood()
{
    queue.push(heavy_job), crunch(1);
}

static sem_t pending;
NAMED void post_or_serve()
{
    static std::atomic<int> threads;
    static thread_local bool serves = threads++;
    if (serves) {
        sem_wait(&pending);
        truth_sleep_us(300);
    } else {
        truth_sleep_us(3000);
        sem_post(&pending);
    }
}

NAMED void meet()
{
    static int arrived, round;
    std::unique_lock hold(buffers.mutex);
    if (int mine = round; ++arrived < 4) {
        buffers.returned.wait(hold, [&] { return round != mine; });
    } else {
        arrived = 0, round++;
        buffers.returned.notify_all();
    }
}
NAMED void run_phases()
{
    static thread_local unsigned seed = gettid();
    meet();
    truth_sleep_us(rand_r(&seed) % 4000);
    meet();
    truth_sleep_us(rand_r(&seed) % 4000);
}

NAMED void tick()
{
    static thread_local Shelf own;
    std::unique_lock hold(own.mutex);
    own.returned.wait_for(hold, std::chrono::milliseconds(2));
}

static int listener, events;
static sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
static int dial()
{
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(connection, (sockaddr *)&address, sizeof address) != 0)
        abort();
    return connection;
}
NAMED void visit()
{
    close(dial()), truth_sleep_us(20000);
}

static std::mutex leader;
NAMED void lead_in_accept()
{
    leader.lock();
    int connection = accept(listener, nullptr, nullptr);
    leader.unlock();
    close(connection);
}

NAMED void run_events()
{
    epoll_event event;
    epoll_wait(events, &event, 1, 5);
}

NAMED void lead_in_epoll()
{
    leader.lock();
    run_events();
    leader.unlock();
    truth_sleep_us(100);
}

NAMED void lead_in_queue()
{
    leader.lock();
    Job job = queue.pop();
    leader.unlock();
    job();
    crunch(1);
}

NAMED void add_listener()
{
    leader.lock();
    crunch(1);
    leader.unlock();
    truth_sleep_us(100);
}

NAMED void answer()
{
    truth_sleep_us(2000), replies.push(brief_job), crunch(1);
}
NAMED void ask_under_lock()
{
    leader.lock();
    queue.push(answer);
    replies.pop();
    leader.unlock();
    truth_sleep_us(100);
}

NAMED void await_reply()
{
    static thread_local int connection = dial();
    char byte = 0;
    if (write(connection, &byte, 1) != 1 || read(connection, &byte, 1) != 1)
        pause();
}

static void echo(int connection, int delay_us)
{
    for (char byte; read(connection, &byte, 1) == 1;)
        if (truth_sleep_us(delay_us), write(connection, &byte, 1) != 1)
            return;
}
NAMED void await_request()
{
    echo(accept(listener, nullptr, nullptr), 0);
}

// The other end of two connections, in a process that ends with this one.
static void fork_peers(void (*step)())
{
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        start(2, step);
        pause();
    }
}

int main(int count, char **words)
{
    socklen_t bytes = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    events = epoll_create1(0);
    if (bind(listener, (sockaddr *)&address, bytes) || listen(listener, 64) ||
        getsockname(listener, (sockaddr *)&address, &bytes))
        abort();
    sem_init(&printer, 0, 1);
    sem_init(&pending, 0, 0);
    const std::map<std::string, std::function<void()>> forms = {
        {"pool", [] { start(6, upload); }},
        {"counting", [] { start(4, call_out); }},
        {"posix", [] { start(4, print_page); }},
        {"sysv",
         [] {
             sysv = semget(IPC_PRIVATE, 2, 0600), change_semaphore(1), start(4, update_scoreboard);
         }},
        {"file",
         [] {
             spool = "/proc/self/fd/" + std::to_string(fileno(tmpfile())), start(4, rotate_spool);
         }},
        {"space", [] { start(1, fill_arena), start(3, map_guard); }},
        {"behind-epoll", [] { start(1, lead_in_epoll), start(2, add_listener); }},
        {"asking", [] { start(4, ask_under_lock), start(1, work); }},
        {"workers", [] { start(4, work), start(1, trickle); }},
        {"chained", [] { queue.push(chained_job), start(4, work); }},
        {"posted", [] { start(5, post_or_serve); }},
        {"phases", [] { start(4, run_phases); }},
        {"timers", [] { start(2, tick), start(2, run_events); }},
        {"accept", [] { start(4, lead_in_accept), start(1, visit); }},
        {"unvisited", [] { start(4, lead_in_accept); }},
        {"epoll", [] { start(4, lead_in_epoll); }},
        {"receiver", [] { start(4, lead_in_queue), start(1, trickle); }},
        {"full", [] { start(1, work), start(3, flood); }},
        {"compute", [] { start(1, heavy_job); }},
        {"client",
         [] {
             fork_peers([] { echo(accept(listener, nullptr, nullptr), 3000); }),
                 start(2, await_reply);
         }},
        {"server",
         [] { fork_peers([] { await_reply(), truth_sleep_us(3000); }), start(2, await_request); }},
    };
    for (int i = 1; i < count; i++)
        forms.at(words[i])();
    truth_serve();
    if (sysv >= 0)
        semctl(sysv, 0, IPC_RMID);
    printf("{\"semid\": %d}\n", sysv);
    fflush(stdout);
    _exit(0);
}
