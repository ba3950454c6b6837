#include "analyzer/model/traceback.h"

#include <string.h>

#include "analyzer/model/julia_frames.h"
#include "analyzer/model/torch_frames.h"
#include "common/text.h"

/* Of a library that does the work itself, with no model in it. */
enum { LIBRARY_FRAMES_KEPT = 2 };

enum role {
    ROLE_PLUMBING, /* never shown */
    ROLE_LIBRARY,  /* shown where it does the work, and not where it only leads to other code */
    ROLE_MODEL,
    ROLE_USER,
};

const char *stack_source(const struct stack *stack, const struct frame *frame)
{
    if (!stack || !stack->symbols || !frame)
        return NULL;
    return sources_statement(symbols_sources(stack->symbols), frame);
}

static bool source_has(const struct stack *stack, const struct frame *frame, const char *part)
{
    const char *source = stack_source(stack, frame);
    return source && strstr(source, part);
}

/* A decorator, or anything else that passes its arguments on. */
static bool only_forwards(const struct stack *stack, const struct frame *frame)
{
    static const char *const names[] = {"wrap", "_wrap", "decorate", "inner", "new_forward"};
    return HAS_ANY_PREFIX(frame->function, names) || source_has(stack, frame, "*args");
}

/* Such as TransformerEncoder. The line of a plain layer says no more than its operator does. */
static bool is_torch_model(const struct frame *frame)
{
    return g_str_has_suffix(frame->file, "/torch/nn/modules/transformer.py");
}

static enum role role_of(const struct stack *stack, const struct frame *frame)
{
    if (frame->is_julia)
        return julia_file_is_users(frame->file) ? ROLE_USER
               : julia_package(frame->file)     ? ROLE_LIBRARY
                                                : ROLE_PLUMBING;
    if (!frame->is_script)
        return frame_is_users(frame) ? ROLE_USER : ROLE_PLUMBING;
    if (python_frame_is_command_text(stack, frame))
        return ROLE_USER;
    if (python_file_is_users(frame->file)) {
        /* A framework that runs from its source folder looks like the user's, decorators too. */
        bool decorates =
            source_has(stack, frame, "*args, **kwargs)") && frame != stack_script_frame(stack);
        return decorates || python_frame_is_stub(stack, frame) ? ROLE_PLUMBING : ROLE_USER;
    }
    if (!python_package(frame->file) ||
        (python_file_is_framework(frame->file) && !is_torch_model(frame)) ||
        only_forwards(stack, frame))
        return ROLE_PLUMBING;
    bool is_model =
        strcmp(frame->function, "forward") == 0 || strcmp(frame->function, "backward") == 0;
    return is_model && !python_file_is_framework(frame->file) ? ROLE_MODEL : ROLE_LIBRARY;
}

static bool is_same_line(const struct frame *a, const struct frame *b)
{
    return a->line == b->line && strcmp(a->file, b->file) == 0;
}

static void keep(GPtrArray *kept, const struct frame *frame)
{
    if (!kept->len || !is_same_line(kept->pdata[kept->len - 1], frame))
        g_ptr_array_add(kept, (void *)frame);
}

static bool is_expansion(const struct frame *frame)
{
    return frame->is_julia && strcmp(frame->function, "macro expansion") == 0;
}

/*
 * Julia shows a line in a macro's block, such as a testset's, as called from the macro, and the
 * macro as called from the start of that block. Only the first says anything.
 */
static const struct frame *merge_block(GPtrArray *kept, const struct stack *stack,
                                       const struct frame *frame, const struct frame *caller)
{
    const struct frame *last = kept->len ? kept->pdata[kept->len - 1] : NULL;
    if (!last || !is_expansion(frame) || !is_expansion(caller) ||
        strcmp(caller->file, frame->file) == 0 || strcmp(last->file, frame->file) != 0)
        return frame;
    g_ptr_array_set_size(kept, (gint)kept->len - 1);
    struct frame *merged = arena_copy(stack->arena, frame, sizeof *frame);
    merged->function = last->function;
    return merged;
}

/* Inside a Julia package lie its wrappers of the driver. The call that entered it says more. */
static bool goes_deeper_into_package(const GPtrArray *waiting, const struct frame *frame)
{
    const char *package = frame->is_julia ? julia_package(frame->file) : NULL;
    FOR_EACH (const struct frame, outer, waiting)
        if (package && outer->is_julia &&
            strncmp(julia_package(outer->file), package, strcspn(package, "/") + 1) == 0)
            return true;
    return false;
}

/*
 * A library's frames between the user's and a model's are a training loop, a server or a test
 * runner. Those inside a model are its helpers.
 */
static void fold(struct traceback *traceback, const struct stack *stack, const GPtrArray *frames)
{
    const struct frame *script = stack_script_frame(stack);
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    bool in_model = false;
    for (guint i = frames->len; i-- > 0;) {
        const struct frame *frame = frames->pdata[i];
        enum role role = role_of(stack, frame);
        if (role == ROLE_PLUMBING && frame != script)
            continue;
        if (role == ROLE_LIBRARY && !in_model && frame != script) {
            if (!goes_deeper_into_package(waiting, frame))
                g_ptr_array_add(waiting, (void *)frame);
            continue;
        }
        g_ptr_array_set_size(waiting, 0);
        if (i + 1 < frames->len)
            frame = merge_block(traceback->frames, stack, frame, frames->pdata[i + 1]);
        keep(traceback->frames, frame);
        in_model = role == ROLE_MODEL || (in_model && role != ROLE_USER);
        if (role == ROLE_USER && (frame_language(frame) || !script || !traceback->site))
            traceback->site = traceback->frames->pdata[traceback->frames->len - 1];
    }
    for (guint i = waiting->len - MIN(waiting->len, LIBRARY_FRAMES_KEPT); i < waiting->len; i++)
        keep(traceback->frames, waiting->pdata[i]);
}

static void name_work(struct traceback *traceback, const struct stack *stack,
                      const GPtrArray *frames)
{
    traceback->operation = arena_adopt(stack->arena, torch_operator(frames), g_free);
    traceback->node = arena_adopt(stack->arena, torch_autograd_node(frames), g_free);
    /* Code that the compiled code calls, such as a custom operator, has lines of its own. */
    FOR_EACH (const struct frame, frame, frames) {
        traceback->compiled = sources_compiled_from(symbols_sources(stack->symbols), frame);
        if (traceback->compiled || (frame->is_script && python_file_is_users(frame->file)))
            break;
    }
    if (!traceback->node || !stack->forward)
        return;
    g_autoptr(GPtrArray) forward = stack_frames(stack->forward, NULL);
    traceback->forward = stack->forward;
    traceback->forward_is_later = !torch_makes_node(forward, traceback->node);
}

const struct traceback *stack_traceback(const struct stack *stack, const char *kernel)
{
    static GPtrArray no_frames;
    static const struct traceback empty = {.frames = &no_frames};
    if (!stack || stack->traceback)
        return stack ? stack->traceback : &empty;
    struct traceback *traceback = ARENA_NEW(stack->arena, struct traceback);
    traceback->frames = arena_list(stack->arena);
    g_autoptr(GPtrArray) frames = stack_frames(stack, kernel);
    fold(traceback, stack, frames);
    name_work(traceback, stack, frames);
    /* The main thread waits in backward() for the thread that runs the nodes. */
    const struct frame *script = stack_script_frame(stack);
    traceback->of_main = script && script->of_main && !traceback->node;
    /* A stack launches one kernel, but not every caller knows which. */
    if (kernel || stack->script)
        ((struct stack *)stack)->traceback = traceback;
    return traceback;
}

const char *stack_operator(const struct stack *stack)
{
    return stack_traceback(stack, NULL)->operation;
}
