#include "collect/stap/output.h"

#include <linux/futex.h>

#define MAX_LINE_BYTES 1024
#define MAX_NUMBERS (3 + SNAPSHOT_REGISTERS)
#define PIECE_WORDS 16
#define MAX_STACK_WORDS 2048     /* STACK_WORDS in the script */
#define MAX_PARTIAL_SAMPLES 4096 /* one for each CPU, and those whose end was lost */
#define MAX_OPEN_WAITS 32768     /* THREADS in the script */
#define MAX_NS (G_GINT64_CONSTANT(1) << 61)

typedef struct {
    Resource key;
    Sample sample;
    GArray *words;
} PartialSample;

static void free_partial_sample(gpointer data)
{
    PartialSample *partial = data;
    g_array_unref(partial->words);
    g_free(partial);
}

StapOutput *stapoutput_new(Capture *capture, const StapHooks *hooks)
{
    StapOutput *output = g_new0(StapOutput, 1);
    output->capture = capture;
    output->hooks = *hooks;
    output->open_waits = g_array_new(FALSE, FALSE, sizeof(OpenWait));
    output->listed_waits = g_array_new(FALSE, FALSE, sizeof(OpenWait));
    output->partial_line = g_string_new(NULL);
    output->partial_samples = g_hash_table_new_full(NULL, NULL, NULL, free_partial_sample);
    return output;
}

void stapoutput_free(StapOutput *output)
{
    if (!output)
        return;
    g_free(output->module);
    g_array_unref(output->open_waits);
    g_array_unref(output->listed_waits);
    g_string_free(output->partial_line, TRUE);
    g_hash_table_unref(output->partial_samples);
    g_free(output);
}

guint64 stapoutput_pack_call(const FutexCall *call)
{
    guint64 op = call->command | (call->shared ? 0 : FUTEX_PRIVATE_FLAG);
    return op << 33 | (guint64) !!call->timed << 32 | call->value;
}

static FutexCall unpack_call(guint64 packed)
{
    return futex_call_of(packed >> 33, packed, packed >> 32 & 1);
}

static gboolean is_id(guint64 number)
{
    return number > 0 && number <= G_MAXINT;
}

static Resource key_of(const StapOutput *output, guint64 pid, guint64 address)
{
    return output->hooks.key(output->hooks.data, (int)pid, address);
}

/* The name becomes part of a path. */
static gboolean read_ready(StapOutput *output, G_GNUC_UNUSED const guint64 *n, const char *name)
{
    if (output->module || !g_regex_match_simple("^[A-Za-z0-9_]+$", name, G_REGEX_RAW, 0))
        return FALSE;
    output->module = g_strdup(name);
    return TRUE;
}

static gboolean read_tally(StapOutput *output, const guint64 *n, G_GNUC_UNUSED const char *rest)
{
    guint64 field = n[2];
    gint64 value = (gint64)n[3];
    gboolean is_bucket = field >= STAP_HISTOGRAM && field < STAP_HISTOGRAM + HISTOGRAM_BUCKETS;
    if (!is_id(n[0]) || (field > STAP_CALL && !is_bucket) || value > MAX_NS ||
        value < (field == STAP_HANDOFF_NS ? -MAX_NS : 0))
        return FALSE;
    Tally *tally = capture_tally(output->capture, key_of(output, n[0], n[1]));
    Counts *counts = &tally->counts;
    gint64 *const sums[] = {
        [STAP_WAITS] = &counts->waits,         [STAP_WAIT_NS] = &counts->wait_ns,
        [STAP_TIMEOUTS] = &counts->timeouts,   [STAP_RETRIES] = &counts->retries,
        [STAP_WAKES] = &counts->wakes,         [STAP_WAKES_AFTER_WAIT] = &counts->wakes_after_wait,
        [STAP_BLAMED_NS] = &counts->blamed_ns, [STAP_HANDOFF_NS] = &counts->handoff_ns,
    };
    if (is_bucket)
        counts->histogram.counts[field - STAP_HISTOGRAM] += value;
    else if (field == STAP_CALL)
        tally->call = unpack_call(value);
    else if (field == STAP_MAX_WAIT_NS)
        counts->max_wait_ns = MAX(counts->max_wait_ns, value);
    else /* EAGAIN can take back more of the hand-off than there was */
        *sums[field] = CLAMP(*sums[field] + value, 0, MAX_NS);
    return TRUE;
}

static gboolean read_sample(StapOutput *output, const guint64 *n, G_GNUC_UNUSED const char *rest)
{
    if (!is_id(n[0]) || n[1] >= SIDE_COUNT || !is_id(n[2]) || n[4] > n[5] || n[5] > MAX_NS ||
        n[6] > MAX_NS)
        return FALSE;
    if (g_hash_table_size(output->partial_samples) >= MAX_PARTIAL_SAMPLES)
        g_hash_table_remove_all(output->partial_samples);
    PartialSample *partial = g_new(PartialSample, 1);
    *partial = (PartialSample){
        .key = resource_futex((int)n[2], n[3]),
        .sample = {.side = n[1],
                   .span = {.tid = (int)n[0], .start_ns = n[4], .end_ns = n[5]},
                   .weight_ns = n[6]},
        .words = g_array_new(FALSE, FALSE, sizeof(guint64)),
    };
    g_hash_table_insert(output->partial_samples, GINT_TO_POINTER(n[0]), partial);
    return TRUE;
}

static gboolean read_stack(StapOutput *output, const guint64 *n, G_GNUC_UNUSED const char *rest)
{
    if (!is_id(n[0]) || n[1] >= MAX_STACK_WORDS)
        return FALSE;
    PartialSample *partial = g_hash_table_lookup(output->partial_samples, GINT_TO_POINTER(n[0]));
    /* After a gap, the rest may belong to a later sample. */
    if (partial && partial->words->len == n[1])
        g_array_append_vals(partial->words, n + 2, PIECE_WORDS);
    else
        g_hash_table_remove(output->partial_samples, GINT_TO_POINTER(n[0]));
    return TRUE;
}

static gboolean read_thread(StapOutput *output, const guint64 *n, const char *escaped_name)
{
    /* g_strcompress objects to a backslash at the very end. */
    g_autofree char *padded = g_strconcat(escaped_name, " ", NULL);
    if (!is_id(n[0]) || n[2] > MAX_NS)
        return FALSE;
    PartialSample *partial = g_hash_table_lookup(output->partial_samples, GINT_TO_POINTER(n[0]));
    if (partial && partial->words->len == n[1]) {
        Snapshot snapshot = {
            .pid = partial->key.pid,
            .known = SNAPSHOT_ALL_KNOWN,
            .stack = n[1] ? (const guint8 *)partial->words->data : (const guint8 *)"",
            .stack_bytes = n[1] * sizeof(guint64),
        };
        memcpy(snapshot.registers, n + 3, sizeof snapshot.registers);
        g_autofree char *name = g_strchomp(g_strcompress(padded));
        capture_name_thread(output->capture, (int)n[0], name);
        output->hooks.sample(output->hooks.data, key_of(output, partial->key.pid, partial->key.id),
                             &partial->sample, &snapshot);
        output->samples++;
        output->copy_ns = MIN(output->copy_ns + (gint64)n[2], MAX_NS);
    }
    g_hash_table_remove(output->partial_samples, GINT_TO_POINTER(n[0]));
    return TRUE;
}

static gboolean read_open(StapOutput *output, const guint64 *n, G_GNUC_UNUSED const char *rest)
{
    if (!is_id(n[0]) || !is_id(n[1]) || n[4] > MAX_NS)
        return FALSE;
    OpenWait wait = {.tid = (int)n[0],
                     .key = key_of(output, n[1], n[2]),
                     .call = unpack_call(n[3]),
                     .start_ns = n[4]};
    if (output->listed_waits->len < MAX_OPEN_WAITS)
        g_array_append_val(output->listed_waits, wait);
    return TRUE;
}

static gboolean read_synced(StapOutput *output, const guint64 *n, G_GNUC_UNUSED const char *rest)
{
    for (guint i = 0; i < 7; i++)
        if (n[i] > MAX_NS)
            return FALSE;
    /* A list with lines missing is no answer: the tracer asks again. */
    if (n[6] == output->listed_waits->len) {
        output->totals = (StapTotals){n[0], n[1], n[2], n[3], n[4], n[5]};
        g_array_unref(output->open_waits);
        output->open_waits = g_array_copy(output->listed_waits);
    }
    g_array_set_size(output->listed_waits, 0);
    return TRUE;
}

static const struct {
    const char *word;
    guint numbers;
    gboolean has_text;
    gboolean (*read)(StapOutput *output, const guint64 *numbers, const char *text);
} records[] = {
    {"stack", 2 + PIECE_WORDS, FALSE, read_stack},
    {"tally", 4, FALSE, read_tally},
    {"sample", 7, FALSE, read_sample},
    {"thread", MAX_NUMBERS, TRUE, read_thread},
    {"open", 5, FALSE, read_open},
    {"synced", 7, FALSE, read_synced},
    {"ready", 0, TRUE, read_ready},
};

static gboolean read_record(StapOutput *output, const char *line)
{
    for (guint i = 0; i < G_N_ELEMENTS(records); i++) {
        if (!g_str_has_prefix(line, records[i].word))
            continue;
        guint64 numbers[MAX_NUMBERS];
        char *next = (char *)line + strlen(records[i].word);
        for (guint k = 0; k < records[i].numbers; k++) {
            if (next[0] != ' ' || !g_ascii_isxdigit(next[1]))
                return FALSE;
            numbers[k] = g_ascii_strtoull(next + 1, &next, 16);
        }
        if (*next != (records[i].has_text ? ' ' : '\0'))
            return FALSE;
        return records[i].read(output, numbers, next + records[i].has_text);
    }
    return FALSE;
}

void stapoutput_line(StapOutput *output, const char *line)
{
    output->bad_lines += !read_record(output, line);
}

void stapoutput_feed(StapOutput *output, const char *bytes, gsize count)
{
    GString *line = output->partial_line;
    while (count) {
        const char *newline = memchr(bytes, '\n', count);
        gsize length = newline ? (gsize)(newline - bytes) : count;
        g_string_append_len(line, bytes, MIN(length, MAX_LINE_BYTES - line->len));
        if (!newline)
            return;
        if (line->len < MAX_LINE_BYTES && strlen(line->str) == line->len)
            stapoutput_line(output, line->str);
        else
            output->bad_lines++;
        g_string_truncate(line, 0);
        bytes += length + 1;
        count -= length + 1;
    }
}
