/*
 * Hears of each tensor that PyTorch makes or drops, which is about twice for each launch. So it
 * only finds the Python line and appends to a log, whose entries reach the tables in batches. The
 * allocator's own lock keeps other writers out.
 */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/map.h"
#include "preload/recorder/memory/memory.h"
#include "preload/recorder/python/interpreter.h"
#include "preload/tensor_recorder_interface.h"

#define LOG_ENTRIES 2048
#define PREFETCH_AHEAD 16
#define SITES_MIN 512
#define SITES_MAX 16384
#define STACKS_MAX 12288 /* the launches need the rest of that table */
/* Enough to get from inside a layer such as Linear to the line that called it. */
#define FIRST_DEPTH 4

/* What some of the innermost frames stand for. */
struct known_frames {
    uint64_t hash; /* 0 if the entry is empty */
    uint32_t site;
    uint32_t depth; /* if they are all PyTorch's own: how many to read instead */
};

struct tensor_log {
    uint64_t written, applied, reserved;
    uint32_t site_mask, site_count;
    uint32_t newest_stack, stack_count;
    bool has_sites;
    struct tensor_change changes[LOG_ENTRIES];
    struct known_frames sites[SITES_MAX]; /* only the part under the mask is ever paged in */
};

static PER_PROCESS struct tensor_log *logs[MEMORY_DEVICES];

/* The hash's entry, or the empty one where it would go. */
static inline struct known_frames *probe(struct tensor_log *log, uint64_t hash)
{
    uint32_t i = (uint32_t)(hash >> 32) & log->site_mask;
    while (log->sites[i].hash && log->sites[i].hash != hash)
        i = (i + 1) & log->site_mask;
    return &log->sites[i];
}

/* It is only a cache, so it grows by starting over. */
static void remember(struct tensor_log *log, struct known_frames known)
{
    if (++log->site_count > log->site_mask / 2) {
        memset(log->sites, 0, (log->site_mask + 1) * sizeof *log->sites);
        log->site_mask = (log->site_mask * 4 + 3) % SITES_MAX;
        log->site_count = 1;
    }
    *probe(log, known.hash) = known;
}

static uint32_t add_site(struct tensor_log *log, struct python_stack *frames, enum site_kind kind)
{
    uint32_t stack = log->stack_count < STACKS_MAX ? stack_of_script(frames) : 0;
    if (stack > log->newest_stack) {
        log->newest_stack = stack;
        log->stack_count++;
    }
    return site_make(stack, kind);
}

static bool is_plumbing(const struct python_frame *frame)
{
    struct python_place place;
    if (python_place_read(frame, &place) != PLACE_FOUND)
        return true;
    const char *package = strstr(place.file, "-packages/");
    if (package)
        return strncmp(package, "-packages/torch/", strlen("-packages/torch/")) == 0;
    enum { INDUCTOR_NAME_LENGTH = 55 }; /* of its output, wherever its cache is */
    const char *name = basename(place.file);
    return place.file[0] == '<' || strstr(place.file, "/lib/python3") ||
           (*name == 'c' && strlen(name) == INDUCTOR_NAME_LENGTH);
}

static COLD void learn_innermost(struct tensor_log *log, uint64_t hash, uint32_t depth)
{
    struct python_stack stack;
    python_read(&stack);
    uint32_t needed = 1;
    while (needed < stack.count && is_plumbing(&stack.frames[needed - 1]))
        needed++;
    struct known_frames known = {.hash = hash, .depth = needed > depth ? needed : 0};
    if (!known.depth) {
        enum site_kind kind = stack.count < depth ? SITE_TENSOR : SITE_SMALL_TENSOR;
        stack.count = stack.count < depth ? stack.count : depth;
        stack.hash = hash;
        stack.forward = 0; /* which the hash does not cover */
        known.site = add_site(log, &stack, kind);
    }
    remember(log, known);
}

/* Reads as far as the first frame outside PyTorch. False if that is new and it may not learn. */
static inline bool find_innermost(struct tensor_log *log, bool may_learn, uint32_t *site)
{
    uint64_t hash;
    for (uint32_t depth = FIRST_DEPTH; (hash = python_hash_innermost(depth));) {
        const struct known_frames *known = probe(log, hash);
        if (!known->hash && !may_learn)
            return false;
        if (!known->hash) {
            learn_innermost(log, hash, depth);
        } else if (known->depth > depth) {
            depth = known->depth;
        } else {
            *site = known->site;
            break;
        }
    }
    return true;
}

static COLD void learn_whole(struct tensor_log *log, uint64_t hash)
{
    struct python_stack stack;
    python_read(&stack);
    uint32_t site = stack.count ? add_site(log, &stack, SITE_TENSOR) : site_make(0, SITE_TENSOR);
    remember(log, (struct known_frames){hash, site, 0});
}

/* Under a thread without frames, such as that of the backward pass, these are the main thread's. */
static inline bool find_whole(struct tensor_log *log, bool may_learn, uint32_t *site)
{
    uint64_t identity = LOAD(preload->stopped) ? 0 : python_identity();
    if (!identity)
        return true;
    uint64_t hash = hash_mix(identity, 1) | 1;
    if (!probe(log, hash)->hash) {
        if (!may_learn)
            return false;
        learn_whole(log, hash);
    }
    *site = probe(log, hash)->site;
    return true;
}

static inline bool append(struct tensor_log *log, uint64_t address, int64_t size, uint64_t reserved,
                          bool may_learn)
{
    uint64_t written = log->written;
    uint32_t site = site_make(0, SITE_TENSOR);
    if (written - LOAD(log->applied) >= LOG_ENTRIES)
        return false;
    if (log->has_sites && !(size >= LARGE_TENSOR ? find_whole(log, may_learn, &site)
                                                 : find_innermost(log, may_learn, &site)))
        return false;
    log->changes[written % LOG_ENTRIES] =
        (struct tensor_change){address, size, LOAD(page->header.launches), site};
    __builtin_prefetch(&log->changes[(written + 3) % LOG_ENTRIES], 1);
    STORE(log->reserved, reserved);
    STORE(log->written, written + 1);
    return true;
}

static HOT bool note(uint64_t address, int64_t size, uint64_t reserved, unsigned device)
{
    struct tensor_log *log = logs[device % MEMORY_DEVICES];
    return log && append(log, address, size, reserved, false);
}

uint64_t tensor_log_apply(int device)
{
    struct tensor_log *log = LOAD(logs[device % MEMORY_DEVICES]);
    if (!log)
        return 0;
    uint64_t end = LOAD(log->written);
    for (uint64_t at = log->applied; at < end; at++) {
        if (at + PREFETCH_AHEAD < end)
            tensors_prefetch(device, &log->changes[(at + PREFETCH_AHEAD) % LOG_ENTRIES]);
        tensors_apply(device, &log->changes[at % LOG_ENTRIES]);
    }
    STORE(log->applied, end);
    return LOAD(log->reserved);
}

static struct tensor_log *log_create(unsigned device)
{
    struct tensor_log *log = calloc(1, sizeof *log);
    if (!log)
        return NULL;
    log->site_mask = SITES_MIN - 1;
    log->has_sites = preload->settings.mode != MODE_LIGHT;
    STORE(logs[device], log);
    return log;
}

static void note_slowly(void *block_report)
{
    const struct block_report *report = block_report;
    unsigned device = report->device % MEMORY_DEVICES;
    struct tensor_log *log = logs[device];
    /* A forked worker may drop its parent's tensors, and must get no record for that. */
    if (!log && (report->size < 0 || !process_is_this_one() || !(log = log_create(device))))
        return;
    if (!thread_current() && !thread_attach(preload->link()))
        return;
    memory_lock();
    tensor_log_apply((int)device);
    memory_unlock();
    append(log, report->address, report->size, report->reserved, true);
}

const struct tensor_recorder cutrace_tensor_recorder = {note, note_slowly, shortage_in_torch};
