#include "collect/stap/messages.h"

#include "base/error.h"

#define MAX_QUOTED_BYTES 300

/* The first that matches holds. RELEASE stands for the kernel's. */
static const struct {
    const char *pattern;
    ErrorCode code;
    const char *advice;
} failures[] = {
    {"either be root|(inserting|insert) module.*Operation not permitted", ERROR_DENIED,
     "loading its module is not permitted; run with sudo. Kernel lockdown, which Secure Boot turns "
     "on, and kernel.modules_disabled forbid it to root too"},
    {"Checking .*\\.config.* failed|missing x86_64 kernel.*build|kernel-devel", ERROR_UNSUPPORTED,
     "the running kernel's headers are missing; install linux-headers-RELEASE (Debian, Ubuntu) or "
     "kernel-devel-RELEASE (Fedora, RHEL)"},
    {"task_work_cancel", ERROR_UNSUPPORTED,
     "this SystemTap is too old for Linux RELEASE, which renamed task_work_cancel; install a newer "
     "one, or patch a copy of its runtime as docs/troubleshooting.md shows"},
    {"(gcc|cc|make)[-0-9]*: (command )?not found|(gcc|make)[-0-9]*: No such file",
     ERROR_UNSUPPORTED, "it needs make and the gcc that built the kernel; install them"},
    {"Required key not available|Key was rejected", ERROR_DENIED,
     "this kernel loads only signed modules, as under Secure Boot; use --tracer bpf or perf"},
    {"(inserting|insert) module.*Function not implemented", ERROR_UNSUPPORTED,
     "this kernel can't load modules; use --tracer bpf or perf"},
    {"Invalid module format|module (release|version) mismatch|disagrees about version",
     ERROR_UNSUPPORTED,
     "the installed headers are not those of the running kernel, RELEASE; reboot if the kernel was "
     "upgraded, or install the headers that match"},
    {"Cannot allocate memory|global variable .* allocation failed", ERROR_FAILED,
     "the kernel has no memory for its module; try a smaller buffer, or --tracer bpf"},
    {"probe overhead .*exceeded", ERROR_FAILED,
     "it stopped itself because its probes took over half of a CPU; the target makes too many "
     "futex calls for it, so use --tracer bpf"},
    {"Skipped too many probes", ERROR_FAILED,
     "it stopped itself after skipping too many probes; use --tracer bpf"},
    {"no match while resolving probe point|while resolving probe point.*raw_syscalls",
     ERROR_UNSUPPORTED,
     "it can't find the syscall tracepoints; the kernel needs CONFIG_FTRACE_SYSCALLS, and "
     "SystemTap "
     "must be able to compile against the headers of RELEASE"},
    {"Pass 4: compilation failed", ERROR_UNSUPPORTED,
     "its module does not compile against Linux RELEASE, which usually means that SystemTap is "
     "older than the kernel; install a newer one, or use --tracer bpf or perf"},
};

/* The pattern's first group where it has one, otherwise all that it matches. NULL for no match. */
static char *find(const char *pattern, const char *messages)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(regex, messages, 0, &match))
        return NULL;
    return g_match_info_fetch(match, g_regex_get_capture_count(regex) > 0);
}

static gint64 find_count(const char *pattern, const char *messages)
{
    g_autofree char *digits = find(pattern, messages);
    return digits ? g_ascii_strtoll(digits, NULL, 10) : 0;
}

const char *stapmessages_stage(const char *messages)
{
    if (strstr(messages, "Pass 3: "))
        return "compiling the SystemTap module, once for this kernel";
    return "SystemTap is reading the kernel's headers";
}

gint64 stapmessages_skipped_probes(const char *messages)
{
    return find_count("skipped probes: ([0-9]{1,12})", messages);
}

gint64 stapmessages_transport_failures(const char *messages)
{
    return find_count("There were ([0-9]{1,12}) transport failures", messages);
}

gboolean stapmessages_explain(const char *messages, const char *release, GError **error)
{
    g_autoptr(GString) text = g_string_new("SystemTap failed");
    ErrorCode code = ERROR_FAILED;
    for (guint i = 0; i < G_N_ELEMENTS(failures); i++)
        if (g_regex_match_simple(failures[i].pattern, messages, G_REGEX_RAW, 0)) {
            g_string_append_printf(text, ": %s", failures[i].advice);
            g_string_replace(text, "RELEASE", release, 0);
            code = failures[i].code;
            break;
        }
    g_autofree char *said = find("^.*(?:ERROR|error:|be root|not found).*", messages);
    if (!said)
        said = find("^(?!Pass |Tip: ).+(?=\\s*\\z)", messages);
    if (said)
        g_string_append_printf(text, "\nstap said: %.*s", MAX_QUOTED_BYTES, said);
    return error_set(error, code, "%s", text->str);
}
