#include "analyzer/model/collectives.h"

enum { DIGEST_STEPS_MAX = 100000 };

static const struct type {
    const char *name;
    unsigned size;
} types[] = {{"int8", 1},    {"uint8", 1},    {"int32", 4},       {"uint32", 4},
             {"int64", 8},   {"uint64", 8},   {"float16", 2},     {"float32", 4},
             {"float64", 8}, {"bfloat16", 2}, {"float8_e4m3", 1}, {"float8_e5m2", 1}};

const struct series *process_series(const struct process *process, uint64_t key)
{
    return process->collectives ? g_hash_table_lookup(process->collectives->series, &key) : NULL;
}

const struct call_run *series_run_from(const struct series *series, uint64_t sequence)
{
    uint32_t low = 0, high = series ? series->run_count : 0;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (series->runs[middle].first + series->runs[middle].length <= sequence)
            low = middle + 1;
        else
            high = middle;
    }
    return series && low < series->run_count ? &series->runs[low] : NULL;
}

const struct logged_call *series_call(const struct series *series, uint64_t sequence)
{
    const struct call_run *run = series_run_from(series, sequence);
    return run && run->first <= sequence ? run_call(series, run, sequence) : NULL;
}

/* A call that is spelled out has the digest of those before it. */
bool series_digest(const struct series *series, uint64_t sequence, uint32_t *digest)
{
    uint32_t later = 0;
    for (uint64_t at = sequence; at && sequence - at < DIGEST_STEPS_MAX; at--) {
        const struct logged_call *call = series_call(series, at);
        if (!call)
            break;
        later += at < sequence ? log_digest(call, at) : 0;
        if (call->sequence == at) {
            *digest = call->digest + later;
            return true;
        }
    }
    return false;
}

int nccl_work_compare(const void *left, const void *right)
{
    const struct nccl_work *a = *(void *const *)left, *b = *(void *const *)right;
    if (a->time != b->time)
        return a->time > b->time ? 1 : -1;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

const char *nccl_function_name(unsigned function)
{
#define FUNCTION_NAME(name) "nccl" #name,
    static const char *const names[] = {NCCL_FUNCTIONS(FUNCTION_NAME)};
    return function < NCCL_FUNCTION_COUNT ? names[function] : "a call of NCCL";
}

const char *nccl_type_name(unsigned type)
{
    return type < G_N_ELEMENTS(types) ? types[type].name : "elements";
}

unsigned nccl_type_size(unsigned type)
{
    return type < G_N_ELEMENTS(types) ? types[type].size : 1;
}

const char *nccl_reduction_name(unsigned reduction)
{
    static const char *const names[] = {"sum", "product", "max", "min", "average", "scaled sum"};
    return names[MIN(reduction, REDUCTION_OWN)];
}

bool nccl_reduces(unsigned function)
{
    return function == NCCL_AllReduce || function == NCCL_Reduce || function == NCCL_ReduceScatter;
}

bool nccl_has_root(unsigned function)
{
    return function == NCCL_Reduce || function == NCCL_Broadcast || function == NCCL_Gather ||
           function == NCCL_Scatter;
}

bool process_gave_up_on(const struct process *process, uint32_t stream, uint64_t done, uint64_t by)
{
    const GPtrArray *events = process_events(process, EVENT_nccl_given_up);
    FOR_EACH (const struct event, event, events)
        if (event->as.nccl_given_up.stream == stream && event->as.nccl_given_up.index > done &&
            event->time < by)
            return true;
    return false;
}
