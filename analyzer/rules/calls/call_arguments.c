#include "analyzer/rules/calls/call_arguments.h"

#include <inttypes.h>

#include "common/sorted.h"
#include "format/cuda_codes.h"

/* The first that is not earlier than the error. Its arguments are written straight after it. */
static guint first_event_since(const GPtrArray *events, uint64_t time)
{
    return COUNT_LEADING(events->len, i, ((const struct event *)events->pdata[i])->time < time);
}

/* Returns whether the parameter was followed to any values. */
static bool add_contents(GPtrArray *arguments, struct arena *arena, const struct error *error,
                         const char *parameter)
{
    const GPtrArray *events = process_events(error->process, EVENT_error_argument);
    guint before = arguments->len;
    for (guint i = first_event_since(events, error->time); i < events->len; i++) {
        const struct event *event = events->pdata[i];
        const struct event_error_argument *held = &event->as.error_argument;
        if (event->thread == error->thread && held->error > error->event->id)
            break;
        if (held->error != error->event->id || !held->values.count ||
            !g_str_equal(held->parameter, parameter))
            continue;
        bool is_field = held->field && *held->field;
        struct call_argument argument = {parameter,  is_field ? held->field : NULL,
                                         held->kind, held->values,
                                         !is_field,  held->count};
        g_ptr_array_add(arguments, arena_copy(arena, &argument, sizeof argument));
    }
    return arguments->len > before;
}

/* struct call_argument, in the order of the parameters. */
static GPtrArray *call_arguments(struct arena *arena, const struct error *error)
{
    GPtrArray *arguments = arena_list(arena);
    const struct api *api = api_find(error->event->call);
    struct words words = error->event->args;
    for (uint32_t i = 0; i < words.count && (!api || i < api->param_count); i++) {
        struct call_argument argument = {
            .parameter = api ? api->params[i].name : "",
            .kind = api ? api->params[i].kind : KIND_POINTER,
            .values = {&words.data[i], 1},
        };
        if (argument.kind != KIND_POINTER ||
            !add_contents(arguments, arena, error, argument.parameter))
            g_ptr_array_add(arguments, arena_copy(arena, &argument, sizeof argument));
    }
    return arguments;
}

const struct call_argument *call_argument_find(const GPtrArray *arguments, const char *name)
{
    FOR_EACH (const struct call_argument, argument, arguments)
        if (g_str_equal(argument->field ? argument->field : argument->parameter, name))
            return argument;
    return NULL;
}

const char *call_value_describe(struct arena *arena, enum api_kind kind, uint64_t value)
{
    if (kind == KIND_OPAQUE)
        return "...";
    if (kind == KIND_SIGNED)
        return arena_printf(arena, "%" PRId64, (int64_t)value);
    return arena_printf(arena, kind == KIND_POINTER ? "%#" PRIx64 : "%" PRIu64, value);
}

static void append_values(GString *text, struct arena *arena, const struct call_argument *argument)
{
    g_string_append(text, argument->is_array ? "{" : "");
    for (uint32_t i = 0; i < argument->values.count; i++)
        g_string_append_printf(
            text, "%s%s", i ? ", " : "",
            call_value_describe(arena, argument->kind, argument->values.data[i]));
    if (argument->is_array)
        g_string_append(text, argument->count > argument->values.count ? ", ...}" : "}");
}

/* Like an initialiser in C, it leaves out the fields that are 0. Returns the next argument's index.
 */
static guint append_fields(GString *text, struct arena *arena, const GPtrArray *arguments, guint at)
{
    const char *parameter = ((const struct call_argument *)arguments->pdata[at])->parameter;
    bool any = false;
    g_string_append_c(text, '{');
    for (; at < arguments->len; at++) {
        const struct call_argument *argument = arguments->pdata[at];
        if (!argument->field || argument->parameter != parameter)
            break;
        if (!argument->values.data[0])
            continue;
        g_string_append_printf(text, "%s%s=", any ? ", " : "", argument->field);
        append_values(text, arena, argument);
        any = true;
    }
    g_string_append(text, any ? "}" : "0}");
    return at;
}

/* "tensorRank=2, globalDim={1001, 512}, pCopy={Height=4}" */
static const char *describe_all(struct arena *arena, const GPtrArray *arguments)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint at = 0; at < arguments->len;) {
        const struct call_argument *argument = arguments->pdata[at];
        g_string_append_printf(text, "%s%s%s", at ? ", " : "", argument->parameter,
                               *argument->parameter ? "=" : "");
        if (argument->field) {
            at = append_fields(text, arena, arguments, at);
        } else {
            append_values(text, arena, argument);
            at++;
        }
    }
    return arena_text(arena, text->str);
}

bool finding_explain_arguments(struct finding *finding, const struct error *error)
{
    const GPtrArray *arguments = call_arguments(finding->arena, error);
    bool is_explained = error->event->code == ERROR_INVALID_VALUE &&
                        finding_name_broken_limits(finding, error->event->call, arguments);
    if (arguments->len)
        finding_note(finding, "arguments: %s", describe_all(finding->arena, arguments));
    return is_explained;
}
