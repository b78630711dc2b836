#include "collect/cpu/sampler.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/intern.h"
#include "collect/perf/event_set.h"
#include "os/kallsyms.h"
#include "os/task.h"

#include <unistd.h>

#define STACK_BYTES 16384
#define TOTAL_RATE_HZ 4000 /* over all CPUs: what one thread can unwind with room to spare */
#define MIN_RATE_HZ 19
#define MAX_RATE_HZ 499
#define MIN_RING_BYTES (512 << 10)
#define MAX_RING_BYTES (16 << 20)
#define ALL_RINGS_BYTES (128 << 20)
#define TYPICAL_CYCLES_PER_S G_GINT64_CONSTANT(3000000000)

/* On a hybrid CPU the generic cycles event counts on one kind of core only. */
#define HYBRID_PMU "/sys/bus/event_source/devices/cpu_atom"

typedef struct {
    ThreadId thread;
    StackId stack;
    guint64 kernel_ip; /* or 0 */
    gboolean paused;
    gint64 count;
} Bin;

struct CpuSampler {
    Target *target;
    Symbols *symbols;
    EventSet *events;
    Sampling sampling;
    GHashTable *bins;  /* set of Bin */
    GHashTable *names; /* tid -> interned name */
    gint64 samples;
};

static guint bin_hash(gconstpointer data)
{
    const Bin *bin = data;
    return (bin->stack * 31 + bin->thread.tid) * 31 + (guint)bin->kernel_ip;
}

static gboolean bin_equal(gconstpointer left, gconstpointer right)
{
    const Bin *a = left, *b = right;
    return a->thread.tid == b->thread.tid && a->stack == b->stack && a->kernel_ip == b->kernel_ip;
}

static gboolean open_event(CpuSampler *sampler, gboolean cycles, gboolean kernel, GError **error)
{
    int rate_hz = sampler->sampling.rate_hz;
    PerfEvent event = {.attr = cycles
                                   ? perf_ring_attr(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES)
                                   : perf_ring_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK)};
    /* A fixed period, so that all samples weigh the same. */
    event.attr.sample_period = (cycles ? TYPICAL_CYCLES_PER_S : NS_PER_S) / rate_hz;
    event.attr.sample_type |= PERF_SAMPLE_IP;
    event.attr.exclude_kernel = !kernel;
    event.attr.disabled = event.attr.comm = 1;
    perf_ring_want_stack(&event.attr, STACK_BYTES);
    gsize ring_bytes = perf_ring_share(
        ALL_RINGS_BYTES, CLAMP((gsize)rate_hz * STACK_BYTES, MIN_RING_BYTES, MAX_RING_BYTES));
    sampler->events =
        event_set_open(sampler->target, &event, 1, ring_bytes, "a CPU sampler", error);
    sampler->sampling = (Sampling){cycles ? "cycles" : "cpu-clock", rate_hz, kernel};
    return sampler->events != NULL;
}

CpuSampler *cpusampler_open(Target *target, Symbols *symbols, int rate_hz, GError **error)
{
    g_autoptr(CpuSampler) sampler = g_new0(CpuSampler, 1);
    sampler->target = target;
    sampler->symbols = symbols;
    sampler->bins = g_hash_table_new_full(bin_hash, bin_equal, g_free, NULL);
    sampler->names = g_hash_table_new(NULL, NULL);
    /* Odd, so that it does not keep step with a target's round periods. */
    int shared_hz = (TOTAL_RATE_HZ / (int)sysconf(_SC_NPROCESSORS_ONLN)) | 1;
    sampler->sampling.rate_hz = rate_hz ? rate_hz : CLAMP(shared_hz, MIN_RATE_HZ, MAX_RATE_HZ);

    gboolean cycles = !g_file_test(HYBRID_PMU, G_FILE_TEST_EXISTS);
    gboolean opened = (cycles && open_event(sampler, TRUE, TRUE, NULL)) ||
                      open_event(sampler, FALSE, TRUE, NULL) ||
                      (cycles && open_event(sampler, TRUE, FALSE, NULL)) ||
                      open_event(sampler, FALSE, FALSE, error);
    return opened ? g_steal_pointer(&sampler) : NULL;
}

void cpusampler_free(CpuSampler *sampler)
{
    if (!sampler)
        return;
    g_clear_pointer(&sampler->events, event_set_free);
    g_hash_table_unref(sampler->bins);
    g_hash_table_unref(sampler->names);
    g_free(sampler);
}

Sampling cpusampler_start(CpuSampler *sampler)
{
    event_set_enable(sampler->events, TRUE);
    return sampler->sampling;
}

/* PAUSE is far slower than the rest of a spin loop, so interrupts arrive just after it. */
static gboolean is_paused(Target *target, int pid, guint64 ip)
{
    static const guint8 pause[] = {0xf3, 0x90};
    guint8 code[2 * sizeof pause];
    return target_read(target, pid, ip - sizeof pause, code, sizeof code) &&
           (memcmp(code, pause, sizeof pause) == 0 ||
            memcmp(code + sizeof pause, pause, sizeof pause) == 0);
}

static void name_thread(CpuSampler *sampler, int tid, const char *name)
{
    g_hash_table_insert(sampler->names, GINT_TO_POINTER(tid), (gpointer)intern_text(name));
}

static void take_task(const PerfTask *task, gpointer data)
{
    if (task->change == PERF_TASK_NAMED)
        name_thread(data, task->tid, task->name);
}

static void take_sample(const PerfSample *sample, gpointer data)
{
    CpuSampler *sampler = data;
    Bin key = {
        .thread = {sample->pid, sample->tid},
        .stack = sample->has_snapshot ? symbols_unwind(sampler->symbols, &sample->snapshot) : 0,
        .kernel_ip = (gint64)sample->ip < 0 ? sample->ip : 0,
    };
    Bin *bin = g_hash_table_lookup(sampler->bins, &key);
    if (!bin) {
        key.paused = !key.kernel_ip && is_paused(sampler->target, sample->pid, sample->ip);
        bin = g_memdup2(&key, sizeof key);
        g_hash_table_add(sampler->bins, bin);
        TaskStat stat;
        if (!g_hash_table_contains(sampler->names, GINT_TO_POINTER(sample->tid)) &&
            task_read_stat(sample->pid, sample->tid, &stat))
            name_thread(sampler, sample->tid, stat.name);
    }
    bin->count++;
    sampler->samples++;
}

void cpusampler_poll(CpuSampler *sampler)
{
    const PerfHandlers handlers = {.sample = take_sample, .task = take_task};
    event_set_drain(sampler->events, &handlers, sampler);
}

void cpusampler_stop(CpuSampler *sampler, Quality *quality)
{
    event_set_enable(sampler->events, FALSE);
    cpusampler_poll(sampler);
    quality->stacks += sampler->samples;
    quality->lost_stacks += event_set_lost(sampler->events);
}

static Stack *under_kernel(const Stack *user, const char *function)
{
    Stack *stack = stack_new();
    stack_append(stack, &(Frame){.function = function, .module = intern_text(CPUSAMPLER_KERNEL)});
    for (guint i = 0; i < user->depth_frames; i++)
        stack_append(stack, &user->frames[i]);
    stack->cut = user->cut;
    return stack;
}

void cpusampler_name(CpuSampler *sampler, GArray *samples)
{
    g_autoptr(Kallsyms) kallsyms = NULL;
    GHashTableIter iter;
    Bin *bin;
    g_hash_table_iter_init(&iter, sampler->bins);
    while (g_hash_table_iter_next(&iter, (gpointer *)&bin, NULL)) {
        if (bin->kernel_ip && !kallsyms)
            kallsyms = kallsyms_read();
        Stack *user = symbols_name(sampler->symbols, bin->stack);
        CpuSample sample = {
            .thread = bin->thread,
            .thread_name = g_hash_table_lookup(sampler->names, GINT_TO_POINTER(bin->thread.tid)),
            .stack = bin->kernel_ip ? under_kernel(user, kallsyms_name(kallsyms, bin->kernel_ip))
                                    : stack_ref(user),
            .paused = bin->paused,
            .count = bin->count,
        };
        g_array_append_val(samples, sample);
    }
}

static void clear_sample(gpointer sample)
{
    stack_unref(((CpuSample *)sample)->stack);
}

GArray *cpusampler_new_samples(void)
{
    GArray *samples = g_array_new(FALSE, FALSE, sizeof(CpuSample));
    g_array_set_clear_func(samples, clear_sample);
    return samples;
}
