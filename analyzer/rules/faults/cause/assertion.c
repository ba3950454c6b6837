/* What the text of a failed assertion says, and which kernel could have printed it. */
#include <inttypes.h>

#include "analyzer/rules/faults/cause/cause.h"
#include "analyzer/rules/faults/fault_source.h"
#include "common/text.h"

enum { DIMENSIONS = 3 };

static void free_texts(void *texts)
{
    g_strfreev(texts);
}

const struct assertion *assertion_read(struct arena *arena, const struct snapshot *snapshot)
{
    enum { SOURCE_FILE = 1, LINE, FUNCTION, BLOCK, THREAD, TEXT };
    g_autoptr(GRegex) form = g_regex_new(
        "^(.*?):(\\d+): (?:(.*): )?block: \\[(.*?)\\], thread: \\[(.*?)\\] Assertion `(.*)",
        G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!snapshot->assertion || !g_regex_match(form, snapshot->assertion->line, 0, &match))
        return NULL;
    char **parts = arena_adopt(arena, g_match_info_fetch_all(match), free_texts);
    struct assertion assertion = {
        .place = {.function = *parts[FUNCTION] ? parts[FUNCTION] : NULL,
                  .file = parts[SOURCE_FILE],
                  .line = (uint32_t)g_ascii_strtoull(parts[LINE], NULL, 10)},
        .block = parts[BLOCK],
        .thread = parts[THREAD],
        .condition = parts[TEXT]};
    return arena_copy(arena, &assertion, sizeof assertion);
}

/* `index` is as the driver prints it: "7,0,0". */
static bool lies_within(const char *index, const uint32_t sizes[DIMENSIONS])
{
    g_auto(GStrv) parts = g_strsplit(index, ",", DIMENSIONS);
    for (int i = 0; i < DIMENSIONS && parts[i]; i++)
        if (sizes[i] && g_ascii_strtoull(parts[i], NULL, 10) >= sizes[i])
            return false;
    return true;
}

static bool has_line(const struct kernel_code *code, const struct device_frame *wanted)
{
    FOR_EACH (const struct code_line, line, code->lines)
        for (const struct code_place *place = line->place; place; place = place->caller)
            if (place->line == wanted->line &&
                g_str_equal(file_name(place->file), file_name(wanted->file)))
                return true;
    return false;
}

/* The function is a bare name or a whole declaration, as the macro chooses. */
static bool is_named_by(const char *symbol, const char *function)
{
    g_autofree char *name = demangle_identifier(symbol);
    g_autofree char *escaped = g_regex_escape_string(name, -1);
    g_autofree char *pattern = g_strdup_printf("(^|[ :])%s($|[(<])", escaped);
    return function && g_regex_match_simple(pattern, function, G_REGEX_RAW, 0);
}

double assertion_weigh(const struct finding *finding, const struct culprit *culprit)
{
    /* Not 0, since a kernel can launch another, or call one of its own through a pointer. */
    static const double impossible = 1. / 1024, other_source = 1. / 64, unknown = 1. / 8;
    const struct assertion *assertion = finding->fault->assertion;
    const struct event_snapshot_op *op = culprit->op;
    const struct kernel_code *code = culprit_code(finding, culprit);
    if (op->kind == OP_COPY || (code && code->never_asserts))
        return impossible;
    if (!assertion || !culprit->symbol)
        return unknown;
    if (!lies_within(assertion->block, (uint32_t[]){op->grid_x, op->grid_y, op->grid_z}) ||
        !lies_within(assertion->thread, (uint32_t[]){op->block_x, op->block_y, op->block_z}))
        return impossible;
    if (is_named_by(culprit->symbol, assertion->place.function) ||
        (code && has_line(code, &assertion->place)))
        return 1;
    return code && code->lines->len ? other_source : unknown;
}

struct explanation explain_assertion(struct finding *finding, const struct snapshot *snapshot)
{
    const struct assertion *assertion = finding->fault->assertion;
    if (!assertion)
        return (struct explanation){.is_open = true};
    g_ptr_array_add(finding->fault->source, (void *)&assertion->place);
    finding->fault->message = assertion->condition;
    uint64_t others = snapshot->assertion->count - 1;
    finding_note(finding, "assertion `%s` failed at %s:%u, in block [%s], thread [%s]%s",
                 assertion->condition, file_name(assertion->place.file), assertion->place.line,
                 assertion->block, assertion->thread,
                 others ? arena_printf(finding->arena, " and %" PRIu64 " more", others) : "");
    finding_help(finding, "check the data that this launch is given against that condition");
    return (struct explanation){0};
}
