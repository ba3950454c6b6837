#include "analyzer/rules/math/math_call.h"

#include <string.h>

#include "common/text.h"
#include "format/math_api.h"

/* The numbers differ between libraries, and between releases of cuDNN. The words do not. */
static enum math_status status_of(const char *name)
{
    static const struct {
        const char *part;
        enum math_status status;
    } kinds[] = {
        {"ZERO_PIVOT", STATUS_ANSWER},
        {"SINGULAR", STATUS_ANSWER},
        {"IN_PROGRESS", STATUS_ANSWER},
        {"FP_OVERFLOW", STATUS_ANSWER},
        {"SUBLIBRARY", STATUS_INSTALLATION},
        {"VERSION_MISMATCH", STATUS_INSTALLATION},
        {"MISSING", STATUS_INSTALLATION},
        {"INCOMPATIBLE_CUDA", STATUS_INSTALLATION},
        {"ALLOC", STATUS_NO_MEMORY},
        {"NOT_SUPPORTED", STATUS_UNSUPPORTED},
        {"NOT_IMPLEMENTED", STATUS_UNSUPPORTED},
        {"ARCH_MISMATCH", STATUS_UNSUPPORTED},
        {"INSUFFICIENT_RES", STATUS_UNSUPPORTED},
        {"DEPRECATED", STATUS_UNSUPPORTED},
        {"INITIALIZ", STATUS_NOT_STARTED},
        {"SETUP_FAILED", STATUS_NOT_STARTED},
        {"INVALID_PLAN", STATUS_NOT_STARTED},
        {"INTERNAL", STATUS_FAILED},
        {"FAIL", STATUS_FAILED},
        {"MAPPING", STATUS_FAILED},
        {"INVALID", STATUS_INVALID},
        {"BAD_PARAM", STATUS_INVALID},
        {"UNALIGNED", STATUS_INVALID},
        {"NO_WORKSPACE", STATUS_INVALID},
        {"TYPE_ERROR", STATUS_INVALID},
        {"OUT_OF_RANGE", STATUS_INVALID},
        {"NOT_MULTIPLE", STATUS_INVALID},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (strstr(name, kinds[i].part))
            return kinds[i].status;
    return STATUS_UNKNOWN;
}

static GPtrArray *split_arguments(struct arena *arena, const char *text)
{
    GPtrArray *arguments = arena_list(arena);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *equals = strchr(*line, '=');
        if (!equals)
            continue;
        struct math_argument argument = {arena_printf(arena, "%.*s", (int)(equals - *line), *line),
                                         arena_text(arena, equals + 1)};
        g_ptr_array_add(arguments, arena_copy(arena, &argument, sizeof argument));
    }
    return arguments;
}

/* cuBLAS's header adds "_v2" to the names that a program uses. */
static const char *spelled_name(struct arena *arena, const char *symbol)
{
    const char *version = g_str_has_prefix(symbol, "cublas") ? strstr(symbol, "_v2") : NULL;
    return version ? arena_printf(arena, "%.*s%s", (int)(version - symbol), symbol, version + 3)
                   : symbol;
}

struct math_call *math_call_read(struct arena *arena, const struct process *process,
                                 const struct event *event)
{
    const struct event_math_error *error = &event->as.math_error;
    const struct math_library *library = math_library_of(error->call);
    if (!library)
        return NULL;
    struct math_call call = {.process = process,
                             .event = error,
                             .time = event->time,
                             .thread = event->thread,
                             .name = spelled_name(arena, error->call),
                             .library = library->name,
                             .status = status_of(error->status),
                             .arguments = split_arguments(arena, error->arguments)};
    return arena_copy(arena, &call, sizeof call);
}

const char *math_argument(const struct math_call *call, const char *name)
{
    FOR_EACH (const struct math_argument, argument, call->arguments)
        if (g_str_equal(argument->name, name))
            return argument->value;
    return NULL;
}

const char *math_status_text(struct arena *arena, const struct math_call *call)
{
    const struct event_math_error *event = call->event;
    return *event->status ? arena_printf(arena, "%s (%d)", event->status, event->code)
                          : arena_printf(arena, "status %d", event->code);
}

bool math_call_prepares(const struct math_call *call)
{
    static const char *const parts[] = {"Create", "create", "Plan", "Descriptor", "SetAttribute"};
    return HAS_ANY_PART(call->name, parts) && !strstr(call->name, "Get");
}

bool math_call_asks(const struct math_call *call)
{
    static const char *const copies[] = {"cublasGetVector", "cublasGetMatrix"};
    static const char *const parts[] = {"Get",      "Find",      "Query",    "Check",
                                        "Estimate", "Finalize",  "AlgoInit", "_bufferSize",
                                        "Logger",   "AlgoConfig"};
    return HAS_ANY_PART(call->name, parts) && !HAS_ANY_PREFIX(call->name, copies);
}
