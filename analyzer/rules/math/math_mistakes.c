/* Checks a refused call's arguments against the rules that the libraries' manuals give. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/rules/math/math_call.h"

enum { GRID_LIMIT = 65535 };

static bool read_number(const struct math_call *call, const char *name, int64_t *number)
{
    const char *value = math_argument(call, name);
    return value && g_ascii_string_to_signed(value, 10, INT64_MIN, INT64_MAX, number, NULL);
}

static struct math_mistake find_bad_value(struct arena *arena, const struct math_call *call)
{
    static const char *const sizes[] = {"m",    "n",    "k",   "nrhs", "batchCount", "batchSize",
                                        "rows", "cols", "nnz", "size", "c",          "h",
                                        "w",    "nx",   "ny",  "nz",   "batch",      NULL};
    bool refuses_zero = g_str_equal(call->library, "cuDNN") || g_str_equal(call->library, "cuFFT");
    FOR_EACH (const struct math_argument, argument, call->arguments) {
        const char *name = argument->name;
        int64_t number;
        if (!read_number(call, name, &number) || !g_strv_contains(sizes, name))
            continue;
        if (number < 0)
            return (struct math_mistake){
                .argument = name,
                arena_printf(arena, "%s is %" PRId64 ", and cannot be negative", name, number),
                "check how it is computed: a count above 2^31 - 1 turns negative in an int"};
        if (!number && refuses_zero)
            return (struct math_mistake){
                .argument = name,
                arena_printf(arena, "%s is 0, and must be at least 1", name),
                "skip the call when the input is empty"};
    }
    return (struct math_mistake){0};
}

/* A leading dimension is at least `rows`, or `other_rows` if the `flag` is not `plain`. */
static const struct leading_rule {
    const char *calls; /* a pattern */
    const char *leading, *rows, *flag, *plain, *other_rows;
} leading_rules[] = {
    {"^cublas.*[gG]emm", "lda", "m", "transa", "CUBLAS_OP_N", "k"},
    {"^cublas.*[gG]emm", "ldb", "k", "transb", "CUBLAS_OP_N", "n"},
    {"^cublas.geam", "lda", "m", "transa", "CUBLAS_OP_N", "n"},
    {"^cublas.geam", "ldb", "m", "transb", "CUBLAS_OP_N", "n"},
    {"^cublas.(symm|hemm|trsm|trmm)", "lda", "m", "side", "CUBLAS_SIDE_LEFT", "n"},
    {"^cublas.(symm|hemm|trsm|trmm)", "ldb", .rows = "m"},
    {"^cublas.*([gG]emm|geam|symm|hemm|trmm|dgmm)", "ldc", .rows = "m"},
    {"^cublas.(syr2?k|her2?k)", "lda", "n", "trans", "CUBLAS_OP_N", "k"},
    {"^cublas.(syr2?k|her2?k)", "ldc", .rows = "n"},
    {"^cublas.*(gemv|ger|dgmm|geqrf)", "lda", .rows = "m"},
    {"^cublas.(symv|hemv|trmv|trsv|getr[fis])", "lda", .rows = "n"},
    {"^cusolverDn.(getrf|geqrf|gesvd|gebrd|orgqr|ungqr)", "lda", .rows = "m"},
    {"^cusolverDn.(getrs|potr[fis]|syev|heev|sytrf)", "lda", .rows = "n"},
    {"^cusolverDn.(getrs|potrs)", "ldb", .rows = "n"},
};

static struct math_mistake check_leading(struct arena *arena, const struct math_call *call,
                                         const struct leading_rule *rule)
{
    const char *flag = rule->flag ? math_argument(call, rule->flag) : NULL;
    const char *size = flag && !g_str_equal(flag, rule->plain) ? rule->other_rows : rule->rows;
    int64_t leading, rows;
    /* A flag that has no name is a mistake of its own. */
    if ((rule->flag && !(flag && g_ascii_isalpha(*flag))) ||
        !read_number(call, rule->leading, &leading) || !read_number(call, size, &rows) ||
        leading >= MAX(rows, 1) || !g_regex_match_simple(rule->calls, call->name, 0, 0))
        return (struct math_mistake){0};
    if (rows < 1)
        return (struct math_mistake){
            .argument = rule->leading,
            arena_printf(arena, "%s is %" PRId64 ", and must be at least 1", rule->leading,
                         leading),
            "skip the call when a matrix is empty, or pass 1 as its leading dimension"};
    return (struct math_mistake){
        .argument = rule->leading,
        arena_printf(arena, "%s is %" PRId64 ", and must be at least %s, which is %" PRId64,
                     rule->leading, leading, size, rows),
        arena_printf(
            arena,
            "%s is column-major: %s is the height of %c as stored, or a row-major one's width",
            call->library, rule->leading, g_ascii_toupper(rule->leading[2]))};
}

struct math_mistake math_find_mistake(struct arena *arena, const struct math_call *call)
{
    const struct math_argument *first = call->arguments->len ? call->arguments->pdata[0] : NULL;
    if (first && g_str_has_suffix(first->name, "andle") && g_str_equal(first->value, "NULL") &&
        !math_call_prepares(call))
        return (struct math_mistake){.argument = first->name,
                                     "the handle is NULL",
                                     "create the handle first, and check that call's status"};
    if (call->status != STATUS_INVALID)
        return (struct math_mistake){0};
    struct math_mistake mistake = find_bad_value(arena, call);
    for (size_t i = 0; i < G_N_ELEMENTS(leading_rules); i++) {
        struct math_mistake next = check_leading(arena, call, &leading_rules[i]);
        if (!mistake.argument)
            mistake = next;
        else if (next.argument)
            mistake.also =
                mistake.also ? arena_printf(arena, "%s; %s", mistake.also, next.what) : next.what;
    }
    return mistake;
}

/* The first number of a descriptor or a list is the batch, or a sequence's length. */
static bool guess_grid_limit(struct finding *finding, const struct math_call *call)
{
    FOR_EACH (const struct math_argument, argument, call->arguments) {
        size_t brackets = strspn(argument->value, "{[");
        int64_t size = g_ascii_strtoll(argument->value + brackets, NULL, 10);
        bool is_size = (brackets && !strstr(argument->name, "tride")) ||
                       g_str_equal(argument->name, "maxSeqLength");
        if (!is_size || size <= GRID_LIMIT)
            continue;
        finding_help(finding,
                     "the %" PRId64 " in %s is probably too large, as many of cuDNN's kernels take "
                     "at most %d: split the input along that dimension",
                     size, argument->name, GRID_LIMIT);
        return true;
    }
    return false;
}

/* The first that is no multiple, as an argument or in a layout; or 0. */
static int64_t odd_leading_dimension(const char *arguments, int multiple)
{
    g_autoptr(GRegex) leading = g_regex_new("\\bld[ab]?[ =](\\d+)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(leading, arguments, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *digits = g_match_info_fetch(match, 1);
        int64_t value = g_ascii_strtoll(digits, NULL, 10);
        if (value % multiple)
            return value;
    }
    return 0;
}

bool math_guess_limit(struct finding *finding, const struct math_call *call)
{
    const char *arguments = call->event->arguments;
    if (call->status != STATUS_UNSUPPORTED)
        return false;
    if (g_str_equal(call->library, "cuDNN"))
        return guess_grid_limit(finding, call);
    bool is_float = strstr(arguments, "CUDA_R_8F");
    if (!g_str_has_prefix(call->library, "cuBLAS") || !(is_float || strstr(arguments, "CUDA_R_8I")))
        return false;
    int multiple = is_float ? 16 : 4;
    bool has_other_layout =
        strstr(arguments, "transa CUBLAS_OP_N") || strstr(arguments, "transa=CUBLAS_OP_N") ||
        strstr(arguments, "transb CUBLAS_OP_T") || strstr(arguments, "transb=CUBLAS_OP_T");
    int64_t leading = odd_leading_dimension(arguments, multiple);
    if (leading)
        finding_help(finding,
                     "a leading dimension is %" PRId64 ", and 8-bit products probably need a "
                     "multiple of %d: pad the matrix, or make it contiguous",
                     leading, multiple);
    if (has_other_layout)
        finding_help(finding, "8-bit products are supported best with transa = T and transb = N: "
                              "store the matrices so");
    return leading || has_other_layout;
}
