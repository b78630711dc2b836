/* A producer that waits for room and a consumer that waits for work make the same calls, and wake
 * each other in the same way. Only the names tell which way the items go. */
#include "analysis/queues.h"

#include "runtimes/callsite.h"

#include <string.h>

#define MIN_WAITING_THREADS 0.25
#define MIN_WOKEN_SHARE 0.5
#define NEAR_FRAMES 2 /* past the call site */

typedef enum {
    FLOW_UNKNOWN,
    FLOW_IN,
    FLOW_OUT,
} Flow;

/* "Queue::pushBack" gives " queue push back ". */
static char *words_of(const char *name)
{
    GString *words = g_string_new(" ");
    for (const char *at = name; *at; at++) {
        if (at > name && g_ascii_isupper(*at) && g_ascii_islower(at[-1]))
            g_string_append_c(words, ' ');
        g_string_append_c(words, g_ascii_isalpha(*at) ? g_ascii_tolower(*at) : ' ');
    }
    return g_string_free(g_string_append_c(words, ' '), FALSE);
}

static gboolean has_word(const char *name, const char *const *list)
{
    g_autofree char *words = words_of(name ? name : "");
    while (*list && !strstr(words, *list))
        list++;
    return *list != NULL;
}

static Flow flow_of(const Stack *stack)
{
    static const char *const in[] = {" push",   " put ",    " enqueue", " send",
                                     " submit", " produce", " offer ",  " append",
                                     " insert", " add ",    " publish", NULL};
    static const char *const out[] = {" pop ",    " take ",  " dequeue", " recv",  " receive",
                                      " consume", " get ",   " poll ",   " fetch", " next ",
                                      " drain",   " remove", NULL};
    int last = MIN(callsite_index(stack) + NEAR_FRAMES, (int)stack->depth_frames - 1);
    for (int i = 0; i <= last; i++) {
        gboolean gives = has_word(stack->frames[i].function, in),
                 takes = has_word(stack->frames[i].function, out);
        if (gives != takes)
            return gives ? FLOW_IN : FLOW_OUT;
    }
    return FLOW_UNKNOWN;
}

static gboolean waits_for_room(const Lock *lock)
{
    static const char *const room[] = {" not full ", " notfull ", " non full ", " nonfull ",
                                       " space ",    " room ",    NULL};
    Flow waiter = flow_of(((const Site *)lock->waiters->pdata[0])->stack);
    Flow waker = flow_of(((const Site *)lock->holders->pdata[0])->stack);
    if (waiter == FLOW_OUT || waker == FLOW_IN)
        return FALSE;
    return (waiter == FLOW_IN && waker == FLOW_OUT) ||
           (!lock->name_guessed && has_word(lock->name, room));
}

const Lock *queues_find_full(Report *report)
{
    const Lock *first = NULL;
    for (guint i = 0; i < report->idle->len; i++) {
        Lock *lock = report->idle->pdata[i];
        if ((double)lock->wait_ns < MIN_WAITING_THREADS * (double)report->duration_ns)
            break;
        if (!lock->waiters->len || !lock->holders->len ||
            (double)lock->unattributed_ns > (1 - MIN_WOKEN_SHARE) * (double)lock->wait_ns ||
            !waits_for_room(lock))
            continue;
        lock->finding.cause = CAUSE_FULL_QUEUE;
        first = first ? first : lock;
    }
    return first;
}
