/* Walks a thread's frames: its own, which stand still, or the main thread's, which may not. */
#include "preload/recorder/map.h"
#include "preload/recorder/python/interpreter.h"

#define LINKS_MAX (2 * PYTHON_FRAMES_MAX)
#define THREADS_MAX 4096
#define FRAME_BYTES 104 /* covers every field that is read */

/* A running thread can look the same twice in a state that it never had, but not this often. */
#define CONFIRMATIONS 16

/* Following a busy main thread gets one part in this many of the time, after a first burst. */
#define SLOW_SHARE 50
#define SLOW_BURST (250 * MILLISECOND)

/* A frame, or one of the interpreter's entries from C, which has no code. */
struct link {
    uint64_t address, previous;
    struct python_frame frame;
    bool held; /* python_hold_memory() keeps it mapped */
};

/* The main thread as it was last seen. */
static PER_PROCESS struct {
    pthread_mutex_t lock;
    bool valid;
    uint32_t unmaps, count;
    uint64_t thread, cframe, top;
    uint64_t paid_until;
    struct link links[LINKS_MAX];
    struct python_stack stack;
} seen;

static inline void read_link(const struct python_layout *layout, uint64_t at, struct link *link)
{
    link->previous = python_word(at + layout->frame.previous);
    if (layout->minor == 10) {
        link->frame.instruction = LOAD(*(const uint32_t *)(at + layout->frame.instruction));
    } else if (LOAD(*(const uint8_t *)(at + layout->frame.owner)) < PYTHON_OWNED_BY_C) {
        link->frame.instruction = python_word(at + layout->frame.instruction);
    } else {
        link->frame = (struct python_frame){0};
        return;
    }
    link->frame.code = python_word(at + layout->frame.code) & ~3ULL; /* 3.14 tags it */
    link->frame.life = python_life(link->frame.code);
}

/* Another thread's state is freed as soon as the interpreter begins to end. */
static bool is_alive(uint64_t thread)
{
    uint64_t finalizer = python_finalizer();
    return !finalizer || finalizer == thread;
}

static inline uint64_t main_thread_id(void)
{
    return python_word(python.runtime + python.layout.runtime.main_thread);
}

static inline bool on_main_thread(void)
{
    return main_thread_id() == (uint64_t)pthread_self();
}

/* 0 if it has none. Where the interpreter `may_end` meanwhile, each word is checked before its use.
 */
static inline uint64_t own_top_frame(const struct python_layout *layout, uint64_t thread,
                                     bool may_end)
{
    if (may_end && !is_alive(thread))
        return 0;
    uint64_t at = python_word(thread + layout->thread.frame);
    if (!at || (may_end && !is_alive(thread)))
        return 0;
    if (layout->thread.has_cframe)
        at = python_word(at + layout->thread.in_cframe);
    return !may_end || is_alive(thread) ? at : 0;
}

static void read_own(uint64_t thread, struct python_stack *stack)
{
    const struct python_layout layout = python.layout;
    uint64_t at = own_top_frame(&layout, thread, true);
    if (!at)
        return;
    uint64_t hash = 0;
    uint32_t count = 0;
    for (struct link link; at && count < PYTHON_FRAMES_MAX; at = link.previous) {
        read_link(&layout, at, &link);
        if (link.frame.code) {
            link.frame.address = at;
            stack->frames[count++] = link.frame;
            hash = hash_mix(hash, python_frame_key(&link.frame));
        }
    }
    stack->count = count;
    stack->hash = hash;
}

static inline uint64_t hash_own(uint64_t thread, uint32_t depth)
{
    uint64_t at = own_top_frame(&python.layout, thread, false), hash = depth;
    if (!at)
        return 0;
    for (struct link link; at && depth; at = link.previous) {
        read_link(&python.layout, at, &link);
        if (link.frame.code) {
            hash = hash_mix(hash, python_frame_key(&link.frame));
            depth--;
        }
    }
    return hash | 1;
}

HOT uint64_t python_hash_own(uint32_t depth)
{
    uint64_t thread = python.this_thread(), hash = 0;
    if (!thread || python_finalizer())
        return 0;
    if (on_main_thread())
        return hash_own(thread, depth);
    python_hold_memory();
    if (!python_finalizer())
        hash = hash_own(thread, depth);
    python_release_memory();
    return hash;
}

/* From 3.11 on, a frame's instruction is an address in its code, and so stands for both. */
uint64_t python_own_identity(void)
{
    const struct python_layout *layout = &python.layout;
    if (layout->minor == 10 || python_finalizer() || !on_main_thread() || !python_watch())
        return 0;
    uint64_t thread = python.this_thread();
    uint64_t at = thread ? own_top_frame(layout, thread, false) : 0, hash = 0;
    const unsigned previous = layout->frame.previous, owner = layout->frame.owner,
                   instruction = layout->frame.instruction;
    /* Most frames are where they were last time, and asking for those at once overlaps the misses.
     */
    static uint64_t walked[LINKS_MAX];
    static unsigned count;
    for (unsigned i = 0; i < count; i++)
        __builtin_prefetch((const void *)(walked[i] + instruction));
    unsigned links = 0;
    for (; at && links < LINKS_MAX; at = *(const uint64_t *)(at + previous)) {
        walked[links++] = at;
        if (*(const uint8_t *)(at + owner) < PYTHON_OWNED_BY_C)
            hash = (hash + *(const uint64_t *)(at + instruction)) * 0x9e3779b97f4a7c15ULL;
    }
    count = links;
    uint64_t changes =
        (uint64_t)LOAD(python_changes.era) << 32 | LOAD(python_changes.recorded_deaths);
    return hash ? hash_mix(hash, changes) : 0;
}

/* Each running generator adds an entry to the stack, which is empty unless it handles one. */
uint64_t python_read_handled(void)
{
    unsigned value = python.layout.minor == 10 ? 8 : 0, previous = value ? 24 : 8;
    uint64_t thread = python_watch() ? python.this_thread() : 0, found = 0;
    python_hold_memory();
    uint64_t entry =
        thread && is_alive(thread) ? python_word(thread + python.layout.thread.handled) : 0;
    for (; entry && !found; entry = python_word(entry + previous))
        found = python_word(entry + value) == python.none ? 0 : python_word(entry + value);
    python_release_memory();
    return found;
}

/* Whether the frame is in an arena or on a C stack. A generator's may have come from malloc. */
static bool is_held(const uint64_t *copy)
{
    if (python.layout.minor > 10) {
        uint8_t owner = ((const uint8_t *)copy)[python.layout.frame.owner];
        return owner == PYTHON_OWNED_BY_THREAD || owner >= PYTHON_OWNED_BY_C;
    }
    /* A frame object with more slots is too large for an arena. */
    const char *allocator = python.allocator_name ? python.allocator_name() : NULL;
    return copy[2] <= 48 && allocator && strcmp(allocator, "pymalloc") == 0;
}

static bool safe_read_link(uint64_t at, struct link *link)
{
    uint64_t copy[FRAME_BYTES / sizeof(uint64_t)];
    size_t size = python.layout.minor == 10 ? FRAME_BYTES : (python.layout.frame.owner | 7) + 1;
    if (at % sizeof(uint64_t) || safe_read(at, copy, size) != size)
        return false;
    read_link(&python.layout, (uint64_t)copy, link);
    link->address = link->frame.address = at;
    link->held = is_held(copy);
    return true;
}

static inline bool same_link(const struct link *is, const struct link *was)
{
    return is->previous == was->previous && is->frame.code == was->frame.code &&
           is->frame.instruction == was->frame.instruction && is->frame.life == was->frame.life;
}

static bool links_unchanged(void)
{
    const struct python_layout layout = python.layout;
    for (const struct link *was = seen.links, *end = was + seen.count; was < end; was++) {
        struct link is, read;
        if (was->held) {
            read_link(&layout, was->address, &is);
            if (!same_link(&is, was))
                return false;
        } else if (!safe_read_link(was->address, &read) || !same_link(&read, was)) {
            return false;
        }
    }
    return true;
}

static bool top_unchanged(void)
{
    uint64_t at = python_word(seen.thread + python.layout.thread.frame);
    if (!python.layout.thread.has_cframe)
        return at == seen.top;
    return at == seen.cframe && python_word(at + python.layout.thread.in_cframe) == seen.top;
}

/* Touches only addresses that safe_read() has reached, and only if nothing was unmapped since. */
static bool main_unchanged(void)
{
    python_hold_memory();
    bool same = !python_finalizer() && LOAD(python_changes.unmaps) == seen.unmaps &&
                top_unchanged() && links_unchanged() && top_unchanged();
    python_release_memory();
    return same;
}

static uint64_t find_main_thread(void)
{
    python_hold_memory();
    uint64_t interpreter = python_finalizer() ? 0 : python.main_interpreter();
    uint64_t thread = interpreter ? python.first_thread(interpreter) : 0;
    python_release_memory();
    uint64_t wanted = main_thread_id(), id;
    for (int i = 0; thread && i < THREADS_MAX; i++) {
        if (!python_safe_read_word(thread + python.layout.thread.id, &id))
            break;
        if (id == wanted)
            return thread;
        if (!python_safe_read_word(thread + python.layout.thread.next, &thread))
            break;
    }
    return 0;
}

static bool safe_read_main(void)
{
    const struct python_layout *layout = &python.layout;
    seen.unmaps = LOAD(python_changes.unmaps);
    seen.thread = find_main_thread();
    if (!seen.thread || !python_safe_read_word(seen.thread + layout->thread.frame, &seen.top))
        return false;
    seen.cframe = seen.top;
    if (layout->thread.has_cframe &&
        !python_safe_read_word(seen.cframe + layout->thread.in_cframe, &seen.top))
        return false;
    seen.count = 0;
    for (uint64_t at = seen.top; at && seen.count < LINKS_MAX; seen.count++) {
        if (!safe_read_link(at, &seen.links[seen.count]))
            return false;
        at = seen.links[seen.count].previous;
    }
    for (int i = 0; i < CONFIRMATIONS; i++)
        if (!main_unchanged())
            return false;
    return true;
}

static void collect_frames(struct python_stack *stack)
{
    stack->hash = 1;
    stack->count = 0;
    stack->of_main = true;
    for (uint32_t i = 0; i < seen.count && stack->count < PYTHON_FRAMES_MAX; i++) {
        if (seen.links[i].frame.code) {
            stack->frames[stack->count++] = seen.links[i].frame;
            stack->hash = hash_mix(stack->hash, python_frame_key(&seen.links[i].frame));
        }
    }
}

static bool follow_main(void)
{
    if (seen.valid && main_unchanged())
        return true;
    uint64_t began = now();
    if (seen.paid_until > began + SLOW_BURST)
        return false;
    seen.valid = safe_read_main();
    if (seen.valid)
        collect_frames(&seen.stack);
    /* Time that was lost to the scheduler must not blind us for long. */
    uint64_t cost = now() - began;
    cost = cost < MILLISECOND ? cost : MILLISECOND;
    seen.paid_until = (seen.paid_until > began ? seen.paid_until : began) + cost * SLOW_SHARE;
    return seen.valid;
}

static void read_main(struct python_stack *stack)
{
    pthread_mutex_lock(&seen.lock);
    if (follow_main() && seen.stack.count)
        memcpy(stack, &seen.stack,
               offsetof(struct python_stack, frames) + seen.stack.count * sizeof *stack->frames);
    pthread_mutex_unlock(&seen.lock);
}

void python_read_main_frames(struct python_stack *stack)
{
    if (on_main_thread())
        python_read_frames(stack);
    else if (python_watch() && !python_finalizer())
        read_main(stack);
}

void python_read_frames(struct python_stack *stack)
{
    if (!python_watch())
        return;
    uint64_t thread = python.this_thread();
    if (on_main_thread()) {
        if (thread)
            read_own(thread, stack);
        return;
    }
    if (thread) {
        python_hold_memory();
        read_own(thread, stack);
        python_release_memory();
    }
    if (!stack->count && !python_finalizer())
        read_main(stack);
}
