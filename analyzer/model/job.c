#include "analyzer/model/job.h"

#include <jansson.h>
#include <string.h>

#include "analyzer/read/load.h"
#include "common/json.h"

/* A relay's folder has the traces at cutrace/FOLDER.../JOB/RANK. */
enum { FOLDER_DEPTH_MAX = 8 };

/* Ranks that seem to start further apart than this have clocks that differ. */
#define START_SPREAD_S 5
#define NS_PER_S INT64_C(1000000000)

static int number_in(const json_t *object, const char *name)
{
    json_int_t number = json_integer_value(json_object_get(object, name));
    return (int)CLAMP(number, 0, JOB_SIZE_MAX);
}

bool trace_membership(const struct trace *trace, struct membership *membership)
{
    const json_t *job = json_object_get(trace->manifest, "job");
    *membership = (struct membership){.launcher = json_text_at(job, "launcher"),
                                      .job = json_text_at(job, "id"),
                                      .step = json_text_at(job, "step"),
                                      .rank = number_in(job, "rank"),
                                      .size = number_in(job, "size"),
                                      .restarts = number_in(job, "restarts")};
    return membership->rank < membership->size;
}

static const char *look_up(const void *process, const char *name)
{
    return process_variable(process, name);
}

bool process_membership(const struct process *process, struct membership *membership)
{
    return membership_find(look_up, process, membership) ||
           trace_membership(process->trace, membership);
}

char *membership_key(const struct membership *membership)
{
    return g_strdup_printf("%s %s %s %d", membership->launcher, membership->job, membership->step,
                           membership->size);
}

int process_rank(const struct process *process)
{
    struct membership membership;
    return process_membership(process, &membership) ? membership.rank : -1;
}

const char *process_worker(const struct process *process)
{
    const char *name = process_variable(process, "PYTEST_XDIST_WORKER");
    return name && *name ? name : NULL;
}

static int device_of(const struct process *process, uint32_t context_id)
{
    const struct context *context = process_context(process, context_id);
    return context ? context->event->device : -1;
}

/* -1 if the process used none, or several. */
static int only_device(const struct process *process)
{
    int device = -1;
    const GPtrArray *contexts = process_events(process, EVENT_context);
    FOR_EACH (const struct event, event, contexts) {
        if (device >= 0 && device != event->as.context.device)
            return -1;
        device = event->as.context.device;
    }
    return device;
}

static int finding_device(const struct finding *finding)
{
    const struct process *process = finding->process;
    int device = -1;
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        int other = culprit->stream ? device_of(process, culprit->stream->context) : -1;
        if (device >= 0 && other != device)
            return -1;
        device = other;
    }
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (device < 0 && snapshot->time == finding->time)
            device = device_of(process, snapshot->event->context);
    FOR_EACH (const struct error, error, process->errors)
        if (device < 0 && error->time == finding->time)
            device = device_of(process, error->event->context);
    return device >= 0 ? device : only_device(process);
}

const char *finding_gpu(const struct finding *finding)
{
    const struct event_device *device = process_device(finding->process, finding_device(finding));
    return device && device->uuid && *device->uuid ? device->uuid : NULL;
}

bool traces_share_clock(const struct trace *a, const struct trace *b)
{
    const char *boot = json_text_at(a->manifest, "boot");
    return a == b || (*boot && strcmp(boot, json_text_at(b->manifest, "boot")) == 0);
}

/* How far the file server's clock was ahead of the host's. */
static uint64_t skew_of(const struct trace *trace)
{
    const json_t *job = json_object_get(trace->manifest, "job");
    return (uint64_t)json_integer_value(json_object_get(job, "clock_skew"));
}

static uint64_t start_of(const struct trace *trace)
{
    return (uint64_t)json_integer_value(json_object_get(trace->manifest, "started")) * NS_PER_S +
           skew_of(trace);
}

/* These launchers start all their ranks at once. torchrun's nodes may be minutes apart. */
static uint64_t lag_of_start(const struct trace *trace, GHashTable *firsts)
{
    struct membership membership;
    if (!trace_membership(trace, &membership) || !*membership.job || membership.restarts ||
        membership_is_by(&membership, LAUNCHER_TORCHRUN))
        return 0;
    g_autofree char *key = membership_key(&membership);
    const struct trace *first = g_hash_table_lookup(firsts, key);
    if (!first) {
        g_hash_table_insert(firsts, g_steal_pointer(&key), (void *)trace);
        return 0;
    }
    uint64_t lag = start_of(first) - start_of(trace);
    return MIN(lag, -lag) > START_SPREAD_S * NS_PER_S ? lag : 0;
}

void job_align_clocks(const GPtrArray *traces)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) boots = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH (struct trace, trace, traces) {
        /* Only events carry the offset. */
        if (!trace->clock_offset)
            continue;
        const char *boot = json_text_at(trace->manifest, "boot");
        const struct trace *neighbour = g_hash_table_lookup(boots, boot);
        if (neighbour) {
            trace->clock_offset = neighbour->clock_offset;
            continue;
        }
        uint64_t correction = skew_of(trace) + lag_of_start(trace, firsts);
        trace->clock_offset = (int64_t)((uint64_t)trace->clock_offset + correction);
        if (*boot)
            g_hash_table_insert(boots, (void *)boot, trace);
    }
}

uint64_t job_time(const struct trace *trace, uint64_t time)
{
    return time + (uint64_t)trace->clock_offset;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static bool find_traces(const char *folder, int depth, GPtrArray *traces, char **error)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(GDir) entries = g_dir_open(folder, 0, &problem);
    /* A rank that cannot be read must not pass for one that is absent. */
    if (!entries && depth && g_str_has_prefix(basename(folder), "rank-") &&
        problem->code != G_FILE_ERROR_NOTDIR && problem->code != G_FILE_ERROR_NOENT) {
        *error = g_strdup(problem->message);
        return false;
    }
    if (depth && is_trace_folder(folder)) {
        g_ptr_array_add(traces, g_strdup(folder));
        return true;
    }
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (const char *name;
         entries && depth < FOLDER_DEPTH_MAX && (name = g_dir_read_name(entries));)
        if (*name != '.')
            g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    g_ptr_array_sort(paths, compare_names);
    FOR_EACH (const char, path, paths)
        if (!find_traces(path, depth + 1, traces, error))
            return false;
    return true;
}

bool job_list_traces(const char *path, GPtrArray *traces, char **error)
{
    guint before = traces->len;
    if (!is_trace_folder(path) && !find_traces(path, 0, traces, error))
        return false;
    /* If it is no trace either, loading it says why. */
    if (traces->len == before)
        g_ptr_array_add(traces, g_strdup(path));
    return true;
}
