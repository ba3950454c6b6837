/* Decides which findings the suppressions cover. In doubt, a finding stays. */
#include <string.h>

#include "analyzer/findings/suppression.h"
#include "analyzer/findings/suppressions.h"
#include "common/text.h"
#include "format/api.h"

static bool matches(const char *glob, const char *text)
{
    g_autofree char *shown = printable(text);
    return g_pattern_match_simple(glob, shown);
}

static bool matches_start(const char *glob, const char *text, size_t length)
{
    g_autofree char *start = g_strndup(text, length);
    return matches(glob, start);
}

static bool matches_folded(const char *glob, const char *name)
{
    g_autofree char *lower = name ? g_ascii_strdown(name, -1) : NULL;
    return lower && matches(glob, lower);
}

bool code_has_name(const struct code_text *code, const char *glob)
{
    return matches_folded(glob, code->driver_name) || matches_folded(glob, code->runtime_name);
}

static bool matches_code(const char *glob, const struct finding *finding)
{
    if (!finding->code)
        return false;
    g_autofree char *number = g_strdup_printf("%d", finding->code);
    const char *name = finding->api ? finding->code_name : api_error_name(finding->code);
    if (matches(glob, number) || matches_folded(glob, name))
        return true;
    /* The program knows a driver's error by the runtime's name for it. */
    const struct code_text *row;
    for (size_t i = 0; name && (row = explain_code_at(i)); i++)
        if (g_strcmp0(row->driver_name, name) == 0 || g_strcmp0(row->runtime_name, name) == 0)
            return code_has_name(row, glob);
    return false;
}

/* The name as mangled, whole, as the text shortens it, or without parameters or templates. */
static bool matches_kernel_name(const char *glob, const char *name, const char *symbol)
{
    g_autofree char *shorter = shorten(name);
    if (matches(glob, name) || matches(glob, shorter) || (symbol && matches(glob, symbol)))
        return true;
    g_autofree char *bare =
        symbol ? demangle_without_parameters(symbol) : g_strndup(name, strcspn(name, "("));
    return matches(glob, bare) || matches_start(glob, bare, strcspn(bare, "<"));
}

/* How many of the finding's `*total` kernels match. */
static guint count_kernels(const char *glob, const struct finding *finding, guint *total)
{
    guint count = 0;
    *total = MAX(finding->culprits->len, 1);
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        count += matches_kernel_name(glob, culprit->name, culprit->symbol);
    if (finding->culprits->len)
        return count;
    /* The first call's kernel is to blame only where that call is the finding's place. */
    const char *symbol = finding->first_seen.subject ? finding->first_seen.symbol : NULL;
    g_autofree char *name = symbol ? demangle(symbol) : g_strdup(finding->kernel);
    return name && matches_kernel_name(glob, name, symbol);
}

/* The name may be given without its [parameters], and without the file or class before it. */
bool test_name_matches(const char *glob, const char *name)
{
    const char *end = name + strcspn(name, "[");
    for (const char *at = name; at == name || at < end; at++)
        if ((at == name || strchr(":/.", at[-1])) &&
            (matches(glob, at) || matches_start(glob, at, end - at)))
            return true;
    return false;
}

/* Leaves aside whom else the finding concerns: see find_objection(). */
static bool is_about(const struct suppression *suppression, const struct finding *finding)
{
    const char *const *globs = suppression->globs;
    guint total;
    return (!globs[KEY_ID] || matches(globs[KEY_ID], finding->id)) &&
           (!globs[KEY_FINGERPRINT] || matches(globs[KEY_FINGERPRINT], finding->fingerprint)) &&
           (!globs[KEY_CODE] || matches_code(globs[KEY_CODE], finding)) &&
           (!globs[KEY_KERNEL] || count_kernels(globs[KEY_KERNEL], finding, &total));
}

static bool has_every_kernel(const struct suppression *suppression, const struct finding *finding)
{
    const char *glob = suppression->globs[KEY_KERNEL];
    guint total;
    return !glob || count_kernels(glob, finding, &total) == total;
}

static bool allows_test(const struct suppression *suppression, const char *test)
{
    const char *glob = suppression->globs[KEY_TEST];
    return !glob || (test && test_name_matches(glob, test));
}

/* `test` is NULL for one whose name is not known. */
static const struct suppression *find_for_test(const GPtrArray *suppressions, const char *test)
{
    FOR_EACH (const struct suppression, suppression, suppressions)
        if (allows_test(suppression, test))
            return suppression;
    return NULL;
}

static const char *find_uncovered(const GPtrArray *suppressions, const GPtrArray *tests)
{
    FOR_EACH (const char, test, tests)
        if (!find_for_test(suppressions, test))
            return test;
    return NULL;
}

/* Why suppressions that name the finding's own test do not silence it, or NULL. */
static const char *find_objection(const GPtrArray *fitting, const struct finding *finding)
{
    const char *seen = finding->first_seen.test;
    const char *victim =
        seen && !find_for_test(fitting, seen) ? seen : find_uncovered(fitting, finding->victims);
    if (victim || (finding->victim_count > finding->victims->len && !find_for_test(fitting, NULL)))
        return arena_printf(finding->arena,
                            "its error went on to reach %s; run the test in a process of its own",
                            victim ? victim : "other tests");
    const char *other = finding->test && !find_for_test(fitting, finding->test)
                            ? finding->test
                            : find_uncovered(fitting, finding->tests);
    return other ? arena_printf(finding->arena, "it also concerns %s", other) : NULL;
}

static bool suppress(const struct suppressions *all, struct finding *finding)
{
    g_autoptr(GPtrArray) fitting = g_ptr_array_new(), partial = g_ptr_array_new();
    FOR_EACH (struct suppression, suppression, all->list)
        if (is_about(suppression, finding))
            g_ptr_array_add(has_every_kernel(suppression, finding) ? fitting : partial,
                            suppression);

    const char *test = finding->test;
    for (guint i = 0; i < finding->tests->len && !find_for_test(fitting, test); i++)
        test = finding->tests->pdata[i];
    const struct suppression *own = find_for_test(fitting, test);
    const char *objection =
        own ? find_objection(fitting, finding) : "other work could be to blame as well";
    if (!objection) {
        finding_detail(finding, "suppressed_by", own->place);
        return true;
    }
    own = own ? own : find_for_test(partial, finding->test);
    if (own)
        finding_note(finding, "%s does not suppress this: %s", own->place, objection);
    return false;
}

static char *key_of(const struct process *process, const char *fingerprint)
{
    return g_strdup_printf("%p %s", (const void *)process, fingerprint);
}

static bool has_shown_cause(GHashTable *shown, const struct finding *effect)
{
    FOR_EACH (const struct detail, detail, effect->details) {
        if (g_str_equal(detail->name, "follows_from")) {
            g_autofree char *key = key_of(effect->process, detail->value);
            return g_hash_table_contains(shown, key);
        }
    }
    return false;
}

bool suppressions_cover(const struct report *report, struct finding *finding)
{
    return report->suppressions && suppress(report->suppressions, finding);
}

void suppressions_apply(struct report *report)
{
    if (!report->suppressions)
        return;
    GPtrArray *kept = arena_list(report->arena);
    g_autoptr(GHashTable) shown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    FOR_EACH (struct finding, finding, report->findings) {
        /* What may be a matter of its own is told with its cause, or else alone. */
        if (has_shown_cause(shown, finding)) {
            g_hash_table_add(shown, key_of(finding->process, finding->fingerprint));
            continue;
        }
        /* What only says that the evidence is lacking is no error to expect. */
        bool is_doubt = finding->may_hide_error && finding->severity != SEVERITY_ERROR;
        bool silenced = !is_doubt && suppress(report->suppressions, finding);
        g_ptr_array_add(silenced ? report->suppressed : kept, finding);
        if (!silenced)
            g_hash_table_add(shown, key_of(finding->process, finding->fingerprint));
    }
    report->findings = kept;
}
