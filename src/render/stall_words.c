#include "render/stall_words.h"

#include "base/intern.h"
#include "render/units.h"
#include "render/view.h"

/* " in compact shop.c:41", or nothing. */
static const char *in_frame(const Stack *stack)
{
    return stack && stack->depth_frames ? intern_printf(" in %s", view_frame(view_own_frame(stack)))
                                        : "";
}

/* ", mostly asleep in fsync under save() at shop.c:44", or nothing. */
static const char *doing(const Report *report, const Lock *stall)
{
    if (!stall->holder_time->len)
        return "";
    const HolderTime *most = &g_array_index(stall->holder_time, HolderTime, 0);
    const Finding *finding = &stall->finding;
    const char *place = finding->line_share > 0 ? view_place(&finding->line) : NULL;
    return intern_printf(", %s of that %s%s%s%s%s", units_share(most->share, 1).text,
                         view_activity(report, most), finding->callee ? " under " : "",
                         finding->callee ? view_call(finding->callee) : "", place ? " at " : "",
                         place ? place : "");
}

void stall_words_add(const Report *report, GPtrArray *sentences)
{
    const Lock *stall = report->stall;
    const LongWait *wait = &g_array_index(stall->longest, LongWait, 0);
    report_say(sentences, "A stall: thread %s %s %s for %s%s, from %s into this report.",
               view_thread(report, wait->tid),
               report->stall_goes_on ? "still waits after" : "waited",
               units_time(wait->wait_ns).text, view_lock_name(stall), in_frame(wait->stack),
               units_time(wait->start_ns).text);
    const char *holder = view_thread(report, wait->holder_tid), *in = in_frame(wait->holder_stack);
    if (!wait->holder_tid)
        report_say(sentences, "Its holder was not seen.");
    else if (wait->hold_ns < 0)
        report_say(sentences, "No one hold explains it. Thread %s let go last%s.", holder, in);
    else if (report->stall_goes_on)
        report_say(sentences, "Thread %s holds it, and is now%s.", holder, *in ? in : " unseen");
    else
        report_say(sentences, "Thread %s held it for %s%s%s.", holder,
                   units_time(wait->hold_ns).text, in, doing(report, stall));
}
