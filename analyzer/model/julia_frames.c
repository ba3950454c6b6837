#include "analyzer/model/julia_frames.h"

#include <string.h>

#include "common/text.h"

enum { SLUG_LENGTH = 5 };

static void attach(void *id, void *stack, void *frames)
{
    (void)id;
    ((struct stack *)stack)->jit_frames = frames;
}

void julia_attach(const struct process *process)
{
    const GPtrArray *events = process_events(process, EVENT_jit_frame);
    if (!events->len)
        return;
    struct arena *arena = process->trace->arena;
    GHashTable *by_address = arena_table(arena, g_int64_hash, g_int64_equal);
    FOR_EACH (const struct event, event, events) {
        const struct event_jit_frame *source = &event->as.jit_frame;
        GPtrArray *frames = g_hash_table_lookup(by_address, &source->address);
        if (!frames)
            g_hash_table_insert(by_address, (void *)&source->address, frames = arena_list(arena));
        const char *file = source->file + (g_str_has_prefix(source->file, "./") ? 2 : 0);
        struct frame frame = {.symbol = "",
                              .function = source->function,
                              .file = file,
                              .line = source->line,
                              .object = "",
                              .offset = source->address,
                              .is_julia = true};
        g_ptr_array_add(frames, arena_copy(arena, &frame, sizeof frame));
        sources_note_use(symbols_sources(process->trace->symbols), file,
                         (int64_t)event->time + process->trace->clock_offset);
    }
    g_hash_table_foreach(process->stack_ids, attach, by_address);
}

/* DEPOT/packages/NAME/SLUG/. Its tests are the user's code, as they are what the user runs. */
const char *julia_package(const char *file)
{
    for (const char *at = file; (at = strstr(at, "/packages/")); at++) {
        const char *name = at + strlen("/packages/"), *slug = strchr(name, '/');
        if (slug && strcspn(slug + 1, "/") == SLUG_LENGTH && slug[SLUG_LENGTH + 1] &&
            !g_str_has_prefix(slug + SLUG_LENGTH + 1, "/test/"))
            return name;
    }
    return NULL;
}

/* The files of Base have relative paths. */
bool julia_file_is_users(const char *file)
{
    static const char *const typed_in[] = {"REPL[", "In[", "none", "stdin"};
    static const char *const standard[] = {"/share/julia/", "/stdlib/v1."};
    if (*file != '/')
        return HAS_ANY_PREFIX(file, typed_in);
    return !julia_package(file) && !HAS_ANY_PART(file, standard);
}

bool julia_owns_object(const char *path)
{
    return strcmp(file_name(path), "julia") == 0 || g_str_has_suffix(path, "/julia/sys.so") ||
           strstr(path, "/compiled/v1.") || strstr(path, "/.julia/artifacts/");
}
