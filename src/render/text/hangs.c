#include "render/text/hangs.h"

#include "render/hang_words.h"
#include "render/view.h"

#define MAX_HANG_THREADS 8

static void render_stack(Page *page, const char *label, const Stack *stack)
{
    if (!stack || !stack->depth_frames)
        return;
    page_put(page, STYLE_FAINT, "      %s", label);
    g_autoptr(Stack) outline = view_outline(stack);
    page_chain(page, outline, G_MAXUINT, G_MAXUINT);
}

static void render_thread(Page *page, const Report *report, const Hang *hang, guint index)
{
    const HangThread *thread = &g_array_index(hang->threads, HangThread, index);
    if (!thread->tid)
        return;
    page_put(page, STYLE_PLAIN, "   ");
    page_say(page, STYLE_PLAIN, "%s", hang_words_thread(report, hang, thread));
    render_stack(page, "is in    ", thread->stack);
    render_stack(page, "took it  ", thread->taken);
    const char *inference = hang_words_inference(hang, thread);
    if (inference) {
        page_put(page, STYLE_FAINT, "      inferred ");
        page_say(page, STYLE_FAINT, "%s", inference);
    }
}

static void render_hang(Page *page, const Report *report, const Hang *hang)
{
    const char *summary = hang_words_summary(report, hang);
    gboolean deadlock = hang->kind != HANG_LONG_HOLD;
    page_end_line(page);
    page_put(page, STYLE_ALARM,
             deadlock                    ? "DEADLOCK  "
             : report_is_of_core(report) ? "HELD  "
                                         : "LONG HOLD  ");
    page_say(page, STYLE_STRONG, "%s", summary ? summary : "");
    for (guint i = 0; i < MIN(hang->threads->len, MAX_HANG_THREADS); i++)
        render_thread(page, report, hang, i);
    if (hang->threads->len > MAX_HANG_THREADS) {
        page_put(page, STYLE_PLAIN, "   ");
        page_say(page, STYLE_FAINT, "and %u more, listed in the JSON report",
                 hang->threads->len - MAX_HANG_THREADS);
    }
    const char *behind = hang_words_behind(hang);
    if (behind) {
        page_put(page, STYLE_PLAIN, "   ");
        page_say(page, STYLE_PLAIN, "%s", behind);
    }
}

void hangs_render(Page *page, const Report *report)
{
    for (int long_holds = 0; long_holds < 2; long_holds++)
        for (guint i = 0; i < report->hangs->len; i++) {
            const Hang *hang = report->hangs->pdata[i];
            if ((hang->kind == HANG_LONG_HOLD) == long_holds)
                render_hang(page, report, hang);
        }
}
