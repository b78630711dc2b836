#include "tools/window.h"

#include "base/clock.h"
#include "base/interrupt.h"

#include <poll.h>

Window *window_new(Target *target, gint64 limit_ns, ProgressFunc progress)
{
    Window *window = g_new(Window, 1);
    *window = (Window){.target = target,
                       .limit_ns = limit_ns,
                       .progress = progress,
                       .exit_status = UNKNOWN,
                       .notes = g_ptr_array_new()};
    return window;
}

void window_free(Window *window)
{
    if (!window)
        return;
    g_ptr_array_unref(window->notes);
    g_free(window);
}

gboolean window_open(Window *window, GError **error)
{
    gboolean released = window->start_ns != 0;
    window->start_ns = clock_now_ns();
    window->next_progress_ns = 0;
    return released || target_release(window->target, error);
}

static void show_progress(Window *window, gint64 elapsed_ns)
{
    if (elapsed_ns < window->next_progress_ns)
        return;
    window->next_progress_ns = (elapsed_ns / NS_PER_S + 1) * NS_PER_S;
    progress_say(window->progress, "reading %s: %d s (Ctrl-C reports now)",
                 target_command(window->target), (int)(elapsed_ns / NS_PER_S));
}

gboolean window_wait(Window *window, gint64 timeout_ns)
{
    gint64 elapsed_ns = clock_now_ns() - window->start_ns;
    if (window->limit_ns != UNKNOWN) {
        if (elapsed_ns >= window->limit_ns)
            return FALSE;
        timeout_ns = MIN(timeout_ns, window->limit_ns - elapsed_ns);
    }
    show_progress(window, elapsed_ns);
    target_children_hint(window->target);
    struct pollfd exited = {.fd = target_pidfd(window->target), .events = POLLIN};
    struct timespec timeout = {timeout_ns / NS_PER_S, timeout_ns % NS_PER_S};
    return !interrupt_pending() && ppoll(&exited, 1, &timeout, NULL) <= 0 && !interrupt_pending();
}

void window_close(Window *window)
{
    window->duration_ns = clock_now_ns() - window->start_ns;
    window->pid = target_pid(window->target);
    window->command = target_command(window->target);
    window->exited = target_exited(window->target);
    const char *children = target_children_hint(window->target);
    if (children && !g_ptr_array_find(window->notes, children, NULL))
        g_ptr_array_add(window->notes, (gpointer)children);
}
