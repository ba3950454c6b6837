/* The words of a library-error. */
#include <string.h>

#include "analyzer/model/frames.h"
#include "analyzer/rules/math/math_call.h"
#include "common/text.h"

enum { REASONS_SHOWN = 3, REASON_WIDTH = 300, LINE_WIDTH = 92 };

/* "CUBLAS_OP_N" reads as well as "N". */
static char *shorten_constants(const char *value)
{
    static GRegex *prefixes;
    if (g_once_init_enter(&prefixes))
        g_once_init_leave(&prefixes,
                          g_regex_new("\\b(CUBLAS_OP_|CUBLASLT_|CUBLAS_|CUDNN_DATA_|CUDNN_|CUDA_|"
                                      "CUFFT_|CUSOLVER_|CUSPARSE_(OPERATION_|FORMAT_)?)",
                                      G_REGEX_RAW, 0, NULL));
    return g_regex_replace_literal(prefixes, value, -1, 0, "", 0, NULL);
}

/* Addresses say little, unless the refusal is about their alignment or a null one. */
static bool is_shown(const struct math_call *call, const struct math_argument *argument)
{
    static const char *const optional[] = {"algo", "stream", "workspace", "workSpace",
                                           "paddingFill"};
    const char *reason = call->event->reason;
    if (g_str_equal(argument->value, "NULL"))
        return call->status != STATUS_UNSUPPORTED && !HAS_ANY_PREFIX(argument->name, optional);
    if (!g_str_has_prefix(argument->value, "0x"))
        return true;
    bool of_alignment = strstr(call->event->status, "ALIGNED") ||
                        memmem(reason, strcspn(reason, "\n"), "align", strlen("align"));
    return of_alignment && !g_str_has_suffix(argument->name, "andle");
}

static void note_arguments(struct finding *finding, const struct math_call *call)
{
    g_autoptr(GString) all = g_string_new(NULL), line = g_string_new(NULL);
    FOR_EACH (const struct math_argument, argument, call->arguments) {
        g_string_append_printf(all, "%s%s = %s", all->len ? ", " : "", argument->name,
                               argument->value);
        if (!is_shown(call, argument))
            continue;
        g_autofree char *value = shorten_constants(argument->value);
        if (line->len && line->len + strlen(argument->name) + strlen(value) > LINE_WIDTH) {
            finding_note(finding, "with %s", line->str);
            g_string_truncate(line, 0);
        }
        g_string_append_printf(line, "%s%s = %s", line->len ? ", " : "", argument->name, value);
    }
    if (line->len)
        finding_note(finding, "with %s", line->str);
    if (all->len)
        finding_detail(finding, "arguments", arena_text(finding->arena, all->str));
    if (!call->event->is_declared)
        finding_note(finding,
                     "its arguments are not shown: cutrace was built without a header of %s that "
                     "declares it",
                     call->library);
}

void math_note_reason(struct finding *finding, const struct math_call *call)
{
    const char *start = arena_printf(finding->arena, "%s says: ", call->library);
    g_auto(GStrv) lines = g_strsplit(call->event->reason, "\n", -1);
    unsigned shown = 0;
    FOR_EACH (const char, note, finding->notes)
        shown += g_str_has_prefix(note, start);
    for (char **line = lines; *line && shown < REASONS_SHOWN; line++) {
        g_autofree char *text = clip(g_strchomp(*line + strspn(*line, " *")), REASON_WIDTH);
        g_autofree char *note = g_strconcat(start, text, NULL);
        if (!*text || g_ptr_array_find_with_equal_func(finding->notes, note, g_str_equal, NULL))
            continue;
        finding_note(finding, "%s", note);
        if (!shown++)
            finding_detail(finding, "reason", arena_text(finding->arena, text));
    }
}

static bool is_from_pytorch(const struct finding *finding)
{
    const struct stack *stack = finding->first_seen.stack;
    for (size_t i = 0; stack && i < stack->count; i++)
        if (stack->addresses[i].object && strstr(stack->addresses[i].object->path, "/libtorch"))
            return true;
    return false;
}

static void give_help(struct finding *finding, const struct math_call *call)
{
    const char *library = call->library;
    switch (call->status) {
    case STATUS_UNSUPPORTED:
        if (strstr(call->event->status, "ARCH_MISMATCH"))
            finding_help(finding, "use another data type, or a release of %s for this GPU",
                         library);
        else if (!math_guess_limit(finding, call))
            finding_help(finding, "use other sizes, types or layouts, or split the problem");
        if (g_str_equal(library, "cuDNN") && is_from_pytorch(finding))
            finding_help(finding, "or have PyTorch use its own kernel there: with "
                                  "torch.backends.cudnn.flags(enabled=False)");
        break;
    case STATUS_NO_MEMORY:
        finding_help(finding,
                     "%s allocates outside any framework's pool: leave it more memory, or "
                     "make the problem smaller",
                     library);
        break;
    case STATUS_NOT_STARTED:
        if (g_str_has_suffix(call->name, "Create"))
            finding_help(finding,
                         "check that a GPU is visible and has free memory, and that the "
                         "driver is new enough for this %s",
                         library);
        else
            finding_help(finding, "check that its handle, plan or descriptor was made, and has not "
                                  "been destroyed");
        break;
    case STATUS_INSTALLATION:
        finding_help(finding,
                     "install all parts of %s from one release, and take other copies off "
                     "LD_LIBRARY_PATH",
                     library);
        break;
    case STATUS_FAILED:
        finding_help(finding, "no kernel had faulted; check that the handle, the stream and the "
                              "data are of the current GPU, and that it has free memory");
        break;
    default:
        if (*call->event->reason)
            finding_help(finding, "change the arguments that %s's reason names", library);
        else
            finding_help(finding, "compare the arguments with what %s's manual asks", library);
    }
    if (g_str_equal(library, "cuSOLVER"))
        finding_help(finding, "for cuSOLVER's reason, run again with CUSOLVERDN_LOG_LEVEL=1");
}

static const char *summary(const struct math_call *call)
{
    switch (call->status) {
    case STATUS_INVALID:
        return "refused its arguments";
    case STATUS_UNSUPPORTED:
        return "does not support these arguments";
    case STATUS_NO_MEMORY:
        return "could not allocate memory";
    case STATUS_NOT_STARTED:
        return g_str_has_suffix(call->name, "Create") ? "could not start"
                                                      : "has no valid handle or plan";
    case STATUS_INSTALLATION:
        return "lacks a part, or has one of another release";
    default:
        return NULL;
    }
}

void math_describe(struct finding *finding, const struct math_call *call)
{
    const struct event_math_error *event = call->event;
    struct math_mistake mistake = math_find_mistake(finding->arena, call);
    bool of_set_up = call->status == STATUS_INSTALLATION ||
                     (call->status == STATUS_NOT_STARTED && g_str_has_suffix(call->name, "Create"));
    finding->class = of_set_up                          ? CLASS_ENVIRONMENT
                     : call->status == STATUS_NO_MEMORY ? CLASS_RESOURCES
                                                        : CLASS_CODE;
    if (mistake.argument)
        finding_title(finding, "%s failed: %s", call->name, mistake.what);
    else if (summary(call))
        finding_title(finding, "%s failed: %s %s", call->name, call->library, summary(call));
    else
        finding_title(finding, "%s failed with %s", call->name,
                      math_status_text(finding->arena, call));
    finding_detail(finding, "library", call->library);
    finding_detail(finding, "path", event->path);
    note_arguments(finding, call);
    math_note_reason(finding, call);
    if (event->has_own_log)
        finding_note(finding,
                     "%s's own log is on, so cutrace asked it nothing: look there for the "
                     "reason",
                     call->library);
    if (of_set_up)
        finding_note(finding, "the library is %s", event->path);
    if (mistake.also)
        finding_note(finding, "likewise, %s", mistake.also);
    if (mistake.argument) {
        finding_detail(finding, "argument", mistake.argument);
        finding_help(finding, "%s", mistake.help);
    } else {
        give_help(finding, call);
    }
}
