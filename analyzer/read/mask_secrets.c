#include "analyzer/read/mask_secrets.h"

#include <string.h>

#include "common/text.h"
#include "format/secrets.h"

static const char *mask_text(const char **text)
{
    return *text = secrets_mask_string(g_strdup(*text ? *text : ""));
}

static const void *mask_words(struct bytes *words)
{
    char *copy = g_malloc(words->count + 1UL);
    if (words->count)
        memcpy(copy, words->data, words->count);
    *words = (struct bytes){(const uint8_t *)copy, (uint32_t)secrets_mask(copy, words->count)};
    return copy;
}

/* The name says whether the value is a secret. */
static const char *mask_variable(struct event_environment *variable)
{
    char *both = secrets_mask_string(
        g_strconcat(variable->name ? variable->name : "", "=", variable->value, NULL));
    const char *sign = strchr(both, '=');
    variable->value = sign ? sign + 1 : "";
    return both;
}

void event_pass_masked(const struct event *event, void (*handle)(const struct event *, void *),
                       void *data)
{
    if (event->type == EVENT_launch || event->type == EVENT_call) {
        handle(event, data);
        return;
    }
    struct event copy = *event;
    const void *text = NULL, *log = NULL;
    switch (event->type) {
    case EVENT_process:
        text = mask_words(&copy.as.process.command);
        break;
    case EVENT_environment:
        text = mask_variable(&copy.as.environment);
        break;
    case EVENT_test:
        text = mask_text(&copy.as.test.name);
        break;
    case EVENT_test_owner:
        text = mask_text(&copy.as.test_owner.name);
        break;
    case EVENT_test_change:
        text = mask_text(&copy.as.test_change.name);
        break;
    case EVENT_tool_error:
        text = mask_words(&copy.as.tool_error.options);
        log = mask_text(&copy.as.tool_error.log);
        break;
    default:
        break;
    }
    handle(&copy, data);
    g_free((void *)text);
    g_free((void *)log);
}

static const char *masked(struct arena *arena, const char *text)
{
    return arena_adopt(arena, (void *)mask_text(&text), g_free);
}

void trace_mask_secrets(struct trace *trace)
{
    GPtrArray *command = trace->command;
    g_ptr_array_add(command, NULL);
    g_auto(GStrv) words = mask_command((char **)command->pdata);
    g_ptr_array_set_size(command, 0);
    for (char **word = words; *word; word++)
        g_ptr_array_add(command, (void *)arena_text(trace->arena, *word));

    FOR_EACH (struct gap, gap, trace->gaps)
        gap->text = masked(trace->arena, gap->text);
    FOR_EACH (const struct process, process, trace->processes)
        if (process->progress.recent_tests)
            FOR_EACH (struct event_test, test, process->progress.recent_tests)
                test->name = masked(trace->arena, test->name);
}
