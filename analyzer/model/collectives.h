/* A process's NCCL calls, from its page. format/page_collectives.h says what a series is. */
#ifndef CUTRACE_ANALYZER_MODEL_COLLECTIVES_H
#define CUTRACE_ANALYZER_MODEL_COLLECTIVES_H

#include "analyzer/model/model.h"
#include "format/page_collectives.h"

/* Calls with consecutive numbers, which go through `period` of the series' picks over and over. */
struct call_run {
    uint64_t first, length;
    uint64_t began, ended; /* in calls of any series that the log has */
    const struct logged_call *entries;
    uint32_t picks, period;
};

struct series {
    uint64_t key;
    uint64_t length; /* the number of its last call in the log */
    bool may_go_on;  /* later calls may have been in blocks that were used again */
    uint32_t run_count, pick_count;
    struct call_run *runs;
    uint8_t *picks; /* each is a place among its run's entries */
};

struct collectives {
    GHashTable *series;    /* by key */
    GPtrArray *unfinished; /* struct nccl_work */
    GPtrArray *finished;   /* likewise, oldest first: the last few, and those beside a pause */
    GPtrArray *calls;      /* struct thread_call: each thread's latest to the driver */
    uint64_t last_call;    /* when it last communicated or made a communicator */
    uint32_t silent_stack; /* where its main thread was, a second or more after that; or 0 */
    bool is_whole;         /* if not, it has no series */
    bool has_hole;         /* some blocks were used again */
};

/* NULL if it has no call in the log. */
const struct series *process_series(const struct process *process, uint64_t key);

/* The first run that ends at that call or later, or NULL. The series may be NULL. */
const struct call_run *series_run_from(const struct series *series, uint64_t sequence);
/* NULL if the log does not have it. Its own `sequence` may be that of an equal, earlier call. */
const struct logged_call *series_call(const struct series *series, uint64_t sequence);
/* Of the calls before that one. False if that would take too long to work out. */
bool series_digest(const struct series *series, uint64_t sequence, uint32_t *digest);

static inline const struct logged_call *run_call(const struct series *series,
                                                 const struct call_run *run, uint64_t sequence)
{
    uint64_t offset = sequence - run->first;
    g_assert(series && run->period);
    offset = offset < run->period ? offset : offset % run->period;
    return &run->entries[series->picks[run->picks + offset]];
}

/* For g_ptr_array_sort(): struct nccl_work, oldest first. */
int nccl_work_compare(const void *left, const void *right);

/* "ncclAllReduce" */
const char *nccl_function_name(unsigned function);
/* "float32", "sum"; and in bytes. */
const char *nccl_type_name(unsigned type);
const char *nccl_reduction_name(unsigned reduction);
unsigned nccl_type_size(unsigned type);
bool nccl_reduces(unsigned function);
bool nccl_has_root(unsigned function);

/* Whether an abort or an error cut short NCCL's work on that stream, past `done`, by then. */
bool process_gave_up_on(const struct process *process, uint32_t stream, uint64_t done, uint64_t by);

#endif
