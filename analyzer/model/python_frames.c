#include "analyzer/model/python_frames.h"

#include <string.h>

#include "analyzer/model/julia_frames.h"
#include "analyzer/symbols/inductor.h"
#include "common/text.h"

/* Each definition becomes two frames: for the thread's own stacks, and for the main thread's. */
static GHashTable *define_frames(const struct process *process)
{
    GHashTable *frames = g_hash_table_new(NULL, NULL);
    FOR_EACH (const struct event, event, process_events(process, EVENT_script_frame)) {
        const struct event_script_frame *source = &event->as.script_frame;
        struct frame own = {.symbol = "",
                            .function = source->function,
                            .qualified = source->qualified,
                            .file = source->file,
                            .line = source->line,
                            .object = "",
                            .is_script = true,
                            .is_julia = source->is_julia};
        sources_note_use(symbols_sources(process->trace->symbols), own.file,
                         (int64_t)event->time + process->trace->clock_offset);
        struct frame pair[] = {own, own};
        pair[1].of_main = true;
        g_hash_table_insert(frames, GUINT_TO_POINTER(source->id),
                            arena_copy(process->trace->arena, pair, sizeof pair));
    }
    return frames;
}

void script_attach(const struct process *process)
{
    g_autoptr(GHashTable) frames = define_frames(process);
    FOR_EACH (const struct event, event, process_events(process, EVENT_stack)) {
        const struct event_stack *source = &event->as.stack;
        struct stack *stack = g_hash_table_lookup(process->stack_ids, GUINT_TO_POINTER(source->id));
        if (stack && source->forward < source->id)
            stack->forward = process_stack(process, source->forward);
        if (!stack || stack->script || !source->script.count)
            continue;
        stack->script = arena_list(process->trace->arena);
        for (uint32_t i = 0; i < source->script.count; i++) {
            struct frame *pair =
                g_hash_table_lookup(frames, GUINT_TO_POINTER((uint32_t)source->script.data[i]));
            if (pair)
                g_ptr_array_add(stack->script, &pair[source->script_of_main != 0]);
        }
    }
}

/* lib/python3.12/, lib64/python3.13t/ or lib/python312.zip/ */
static bool is_standard(const char *file)
{
    for (const char *at = file; (at = strstr(at, "/python3")); at++) {
        g_autofree char *parent = g_strndup(file, (size_t)(at - file));
        const char *version = at + strlen("/python3");
        size_t length = strspn(version, ".0123456789");
        static const char *const ends[] = {"/", "t/", "zip/"};
        if (length && HAS_ANY_PREFIX(version + length, ends) &&
            (g_str_has_suffix(parent, "/lib") || g_str_has_suffix(parent, "/lib64")))
            return true;
    }
    return false;
}

const char *python_package(const char *file)
{
    const char *folder = strstr(file, "/site-packages/");
    folder = folder ? folder : strstr(file, "/dist-packages/");
    return folder ? strchr(folder + 1, '/') + 1 : NULL;
}

/* The length of its path up to the end of its top-level package, or 0 if it is not installed. */
static size_t package_length(const char *file)
{
    const char *name = python_package(file);
    return name ? (size_t)(name - file) + strcspn(name, "/") : 0;
}

bool python_file_is_users(const char *file)
{
    static const char *const typed_in[] = {"<stdin>", "<python-input", "<ipython-input"};
    static const char *const generated[] = {"/torchinductor_", "/.triton/", "/.cupy/"};
    /* Other names in angle brackets are frozen modules and generated code. */
    if (*file == '<')
        return HAS_ANY_PREFIX(file, typed_in);
    return *file && !package_length(file) && !is_standard(file) && !HAS_ANY_PART(file, generated) &&
           !inductor_is_output(file);
}

bool python_file_is_framework(const char *file)
{
    static const char *const packages[] = {
        "-packages/torch/", "-packages/triton/",     "-packages/cupy",  "-packages/jax",
        "-packages/cuda/",  "-packages/tensorflow/", "-packages/numba", "-packages/pycuda/",
    };
    return HAS_ANY_PART(file, packages);
}

/*
 * For an installed application: the innermost frame of the package that was entered first. A
 * framework can be outermost too, in a thread of its own or in a stack that was cut short.
 */
static const struct frame *application_frame(const GPtrArray *script)
{
    const char *entry = NULL;
    FOR_EACH (const struct frame, frame, script)
        if (package_length(frame->file) && (!entry || !python_file_is_framework(frame->file)))
            entry = frame->file;
    if (!entry)
        return NULL;
    FOR_EACH (const struct frame, frame, script)
        if (strncmp(frame->file, entry, package_length(entry) + 1) == 0)
            return frame;
    return NULL;
}

/* The stub that an installer writes to PREFIX/bin for a package under PREFIX/lib. */
static bool is_stub_for(const char *file, const struct frame *application)
{
    const char *bin = g_strrstr(file, "/bin/");
    if (!application || !bin || g_str_has_suffix(file, ".py"))
        return false;
    size_t prefix = (size_t)(bin - file);
    return strncmp(file, application->file, prefix) == 0 &&
           g_str_has_prefix(application->file + prefix, "/lib");
}

bool python_frame_is_stub(const struct stack *stack, const struct frame *frame)
{
    return stack->script && is_stub_for(frame->file, application_frame(stack->script));
}

/* The text of `python -c` is named like generated code, but comes outermost. */
static guint command_text_start(const GPtrArray *script)
{
    guint start = script->len;
    while (start && strcmp(((const struct frame *)script->pdata[start - 1])->file, "<string>") == 0)
        start--;
    return start;
}

/* multiprocessing and xdist start their workers with such a text, which calls their own code. */
bool python_frame_is_command_text(const struct stack *stack, const struct frame *frame)
{
    guint at, start = stack->script ? command_text_start(stack->script) : 0;
    return start && g_ptr_array_find((GPtrArray *)stack->script, frame, &at) && at >= start &&
           python_file_is_users(((const struct frame *)stack->script->pdata[start - 1])->file);
}

const struct frame *stack_script_frame(const struct stack *stack)
{
    if (!stack || !stack->script || !stack->script->len)
        return NULL;
    const struct frame *application = application_frame(stack->script);
    FOR_EACH (const struct frame, frame, stack->script)
        if (frame->is_julia
                ? julia_file_is_users(frame->file)
                : python_file_is_users(frame->file) && !is_stub_for(frame->file, application))
            return frame;
    guint text = command_text_start(stack->script);
    if (text < stack->script->len)
        return stack->script->pdata[text];
    return application ? application : stack->script->pdata[0];
}
