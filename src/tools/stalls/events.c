#include "tools/stalls/events.h"

#include "base/error.h"
#include "base/intern.h"

#include <perfmon/pfmlib_perf_event.h>

/* What the kernel itself maps to the CPU's back-end stalls, where it has such a mapping. */
#define GENERIC_EVENT "STALLED-CYCLES-BACKEND"

#define ZEN_LOAD "DISPATCH_RESOURCE_STALL_CYCLES_1:LOAD_QUEUE_RSRC_STALL"
#define ZEN_STORE "DISPATCH_RESOURCE_STALL_CYCLES_1:STORE_QUEUE_RSRC_STALL"
#define ZEN3_ROB "DISPATCH_RESOURCE_STALL_CYCLES_2:RETIRE_TOKEN_STALL"
#define ZEN3_PIPE                                                                                  \
    ("DISPATCH_RESOURCE_STALL_CYCLES_2:INT_SCHEDULER_0_TOKEN_STALL:INT_SCHEDULER_1_TOKEN_STALL:"   \
     "INT_SCHEDULER_2_TOKEN_STALL:INT_SCHEDULER_3_TOKEN_STALL")

const char *const stall_events_columns[] = {"ALL",   "LOAD",  "PIPE",  "STORE", "ROB",
                                            "FLOAT", "MXCSR", "OTHER", NULL};

typedef struct {
    const char *models; /* a pattern for libpfm4's names */
    guint all_per_cycle;
    const char *events[STALL_COLUMNS];
} Family;

/* libpfm4 accepts more names than are listed here, but their makers do not vouch for the counts. */
static const Family families[] = {
    {"^(nhm|wsm)",
     1,
     {"RESOURCE_STALLS:ANY", "RESOURCE_STALLS:LOAD", "RESOURCE_STALLS:RS_FULL",
      "RESOURCE_STALLS:STORE", "RESOURCE_STALLS:ROB_FULL", "RESOURCE_STALLS:FPCW",
      "RESOURCE_STALLS:MXCSR", "RESOURCE_STALLS:OTHER"}},
    {"^snb",
     1,
     {"RESOURCE_STALLS:ANY", "RESOURCE_STALLS:LB", "RESOURCE_STALLS:RS", "RESOURCE_STALLS:SB",
      "RESOURCE_STALLS:ROB"}},
    {"^(ivb|hsw|bdw)",
     1,
     {"RESOURCE_STALLS:ANY", NULL, "RESOURCE_STALLS:RS", "RESOURCE_STALLS:SB",
      "RESOURCE_STALLS:ROB"}},
    {"^(skl|skx|clx)",
     1,
     {"RESOURCE_STALLS:ANY", "CYCLE_ACTIVITY:STALLS_MEM_ANY", NULL, "RESOURCE_STALLS:SB"}},
    {"^(icl|icx|spr|emr|gnr)",
     1,
     {"CYCLE_ACTIVITY:STALLS_TOTAL", "EXE_ACTIVITY:BOUND_ON_LOADS", NULL, "RESOURCE_STALLS:SB"}},
    {"^amd64_fam17h", 1, {NULL, ZEN_LOAD, NULL, ZEN_STORE}},
    {"^amd64_fam19h_zen3", 1, {NULL, ZEN_LOAD, ZEN3_PIPE, ZEN_STORE, ZEN3_ROB}},
    /* BE_STALLS counts dispatch slots, of which Zen 4 has six. */
    {"^amd64_fam19h_zen4",
     6,
     {"DISPATCH_STALLS_1:BE_STALLS", ZEN_LOAD, ZEN3_PIPE, ZEN_STORE, ZEN3_ROB}},
};

static const Family generic = {"", 1, {GENERIC_EVENT}};

static const Family *find_family(const char **model)
{
    for (pfm_pmu_t pmu = PFM_PMU_NONE; pmu < PFM_PMU_MAX; pmu++) {
        pfm_pmu_info_t info = {.size = sizeof info};
        if (pfm_get_pmu_info(pmu, &info) != PFM_SUCCESS || !info.is_present ||
            info.type != PFM_PMU_TYPE_CORE)
            continue;
        *model = intern_text(info.name);
        for (guint i = 0; i < G_N_ELEMENTS(families); i++)
            if (g_regex_match_simple(families[i].models, info.name, 0, 0))
                return &families[i];
    }
    return &generic;
}

static pfm_err_t encode(const char *name, guint per_cycle, StallEvent *event)
{
    struct perf_event_attr attr = {.size = sizeof attr};
    pfm_perf_encode_arg_t argument = {.attr = &attr, .size = sizeof argument};
    pfm_err_t result =
        pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &argument);
    if (result == PFM_SUCCESS)
        *event = (StallEvent){intern_text(name), attr.type,    attr.config,
                              attr.config1,      attr.config2, per_cycle};
    return result;
}

static gboolean apply_choice(const char *choice, StallEvents *chosen, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(choice, "=", 2);
    for (StallColumn column = 0; parts[0] && parts[1] && column < STALL_COLUMNS; column++) {
        if (g_ascii_strcasecmp(parts[0], stall_events_columns[column]) != 0)
            continue;
        pfm_err_t result = encode(parts[1], 1, &chosen->events[column]);
        return result == PFM_SUCCESS ||
               error_set(error, ERROR_USAGE, "-e: libpfm4 can't use '%s' on this CPU: %s", parts[1],
                         pfm_strerror(result));
    }
    g_autofree char *columns = g_strjoinv(", ", (char **)stall_events_columns);
    return error_set(error, ERROR_USAGE, "-e takes COLUMN=EVENT, with one of %s, not '%s'", columns,
                     choice);
}

gboolean stall_events_choose(char **choices, StallEvents *chosen, GError **error)
{
    *chosen = (StallEvents){0};
    pfm_err_t result = pfm_initialize();
    if (result != PFM_SUCCESS)
        return error_set(error, ERROR_UNSUPPORTED,
                         "cannot look up hardware counters: libpfm4 says \"%s\"; the kernel may "
                         "lack perf events",
                         pfm_strerror(result));
    const Family *family = find_family(&chosen->cpu);
    for (StallColumn column = 0; column < STALL_COLUMNS; column++)
        if (family->events[column])
            encode(family->events[column], column == STALL_ALL ? family->all_per_cycle : 1,
                   &chosen->events[column]);
    gboolean valid = TRUE;
    for (char **choice = choices; valid && choice && *choice; choice++)
        valid = apply_choice(*choice, chosen, error);
    pfm_terminate();
    return valid;
}
