/* Gives each finding the test that caused it, the first that saw it, and its victims. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/findings/error_links.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/rules.h"
#include "common/text.h"
#include "format/api.h"

enum { TESTS_SHOWN = 3 };

/* Adds to a list of names, each once. */
struct name_set {
    GPtrArray *list;
    GHashTable *seen;
};

static struct name_set name_set_of(struct arena *arena, GPtrArray *list)
{
    struct name_set set = {list, arena_table(arena, g_str_hash, g_str_equal)};
    FOR_EACH (const char, name, list)
        g_hash_table_add(set.seen, (void *)name);
    return set;
}

static void add_name(struct name_set *set, const char *name)
{
    if (!g_hash_table_contains(set->seen, name) && g_hash_table_add(set->seen, (void *)name))
        g_ptr_array_add(set->list, (void *)name);
}

static bool is_real(const char *name)
{
    return strcmp(name, NO_TEST) != 0 && strcmp(name, UNKNOWN_TEST) != 0;
}

static bool is_death(const struct finding *finding)
{
    return finding_has_trait(finding, TRAIT_PROCESS_END);
}

/* Such a finding's time is when the cause was noticed, not when it arose. */
static bool is_delayed(const struct finding *finding)
{
    return api_error_is_sticky(finding->code) || finding_has_trait(finding, TRAIT_NOTICED_LATE);
}

static const struct test_span *span_of(const struct finding *finding, const struct culprit *culprit)
{
    return culprit->op ? process_span_at(finding->process, culprit->op->time) : NULL;
}

static void note_rivals(struct finding *finding)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < finding->tests->len && i < TESTS_SHOWN; i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (const char *)finding->tests->pdata[i]);
    if (finding->tests->len > TESTS_SHOWN)
        g_string_append_printf(text, " and %u more", finding->tests->len - TESTS_SHOWN);
    finding_note(finding, "the candidates come from different tests, so %s: %s",
                 finding->test ? "the test is only likely" : "any may be to blame",
                 arena_string(finding->arena, text));
}

static const struct test_span *blame_culprits(struct finding *finding, struct name_set *tests)
{
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        const struct test_span *span = span_of(finding, culprit);
        add_name(tests, span ? span->name : UNKNOWN_TEST);
    }
    const struct test_span *first = span_of(finding, finding->culprits->pdata[0]);
    if (tests->list->len > 1 && finding->certainty == CERTAINTY_CANDIDATES)
        first = NULL;
    finding->test = first ? first->name : NULL;
    if (tests->list->len > 1)
        note_rivals(finding);
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (span_of(finding, culprit) != first)
            return NULL;
    return first;
}

/* Whether the recorder asked the runner for its test at the finding's very time. */
static bool was_asked(const struct finding *finding)
{
    FOR_EACH (const struct error_link, link, finding_error_links(finding)) {
        const struct error *error = process_error(finding->process, link->error);
        if (!link->follows && (!error || error->time == finding->time))
            return true;
    }
    return false;
}

static const struct test_span *span_of_moment(const struct finding *finding)
{
    const struct test_span *span = process_span_at(finding->process, finding->time);
    return span && span->runner != RUNNER_PYTEST && !was_asked(finding)
               ? process_owner(finding->process)
               : span;
}

static const struct test_span *span_that_saw(const struct finding *finding)
{
    const GPtrArray *links = finding_error_links(finding);
    const struct error_link *link = links->len ? links->pdata[0] : NULL;
    const struct error *told = link ? process_error(finding->process, link->error) : NULL;
    if (!finding->first_seen.call)
        return NULL;
    return process_span_at(finding->process, told ? told->time : finding->time);
}

static const struct test_span *find_cause(struct finding *finding, struct name_set *tests)
{
    const struct process *process = finding->process;
    if (finding->culprits->len && !finding->test)
        return blame_culprits(finding, tests);
    if (is_delayed(finding)) {
        add_name(tests, finding->test ? finding->test : UNKNOWN_TEST);
        return NULL;
    }
    /* A remark on the whole process belongs to none of its tests. */
    bool has_moment = finding->first_seen.call || finding->severity == SEVERITY_ERROR;
    const struct test_span *span = is_death(finding) ? process_span_at(process, UINT64_MAX)
                                   : has_moment      ? span_of_moment(finding)
                                                     : process_owner(process);
    if (!finding->test && span)
        finding->test = span->name;
    add_name(tests, finding->test ? finding->test : was_asked(finding) ? NO_TEST : UNKNOWN_TEST);
    return span && g_strcmp0(span->name, finding->test) == 0 ? span : NULL;
}

static void add_error_tests(const struct finding *finding, bool follows, struct name_set *set)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    FOR_EACH (const struct error_link, link, finding_error_links(finding))
        if (link->follows == follows)
            process_error_tests(finding->process, link->error, names);
    FOR_EACH (const char, name, names)
        if (!follows || is_real(name))
            add_name(set, name);
}

static bool is_last_fault(const struct report *report, const struct finding *fault)
{
    if (!api_error_is_sticky(fault->code))
        return false;
    FOR_EACH (const struct finding, other, report->findings)
        if (other->process == fault->process && api_error_is_sticky(other->code) &&
            other->time > fault->time)
            return false;
    return true;
}

/* The runtime and the frameworks remember some errors, and then fail without asking the driver. */
static void note_untold(struct finding *finding, const struct test_span *first, uint64_t told)
{
    const struct process *process = finding->process;
    FOR_EACH (const struct snapshot, snapshot, process->snapshots)
        if (snapshot->time >= finding->time && process->launches > snapshot->event->launches)
            return;
    uint32_t last = process->progress.test_count;
    if (first->runner != RUNNER_PYTEST || last < first->number || last - first->number + 1 <= told)
        return;
    uint64_t untold = last - first->number + 1 - told;
    finding_note(finding,
                 "%" PRIu64 " later test%s in this process got no error from the driver, but may "
                 "have got one that a library remembered",
                 untold, plural(untold));
    finding_detail(finding, "later_tests_without_error",
                   arena_printf(finding->arena, "%" PRIu64, untold));
}

static void find_victims(const struct report *report, struct finding *finding,
                         const struct test_span *seen)
{
    struct name_set victims = name_set_of(finding->arena, finding->victims);
    /* A candidate is a victim at least, so only a test that is named as the cause is left out. */
    if (!is_delayed(finding)) {
        FOR_EACH (const char, name, finding->tests)
            g_hash_table_add(victims.seen, (void *)name);
    } else if (finding->test) {
        g_hash_table_add(victims.seen, (void *)finding->test);
    }
    if (seen && is_delayed(finding) && !finding_has_trait(finding, TRAIT_STALL))
        add_name(&victims, seen->name);
    add_error_tests(finding, true, &victims);
    finding->victim_count = MAX(finding->victim_count, finding->victims->len);
    if (!finding->process->progress.present || !is_last_fault(report, finding))
        return;
    finding->victim_count += finding->process->progress.unlisted_victims;
    if (seen && finding->when == WHEN_RUNNING)
        note_untold(finding, seen,
                    finding->victim_count + (g_strcmp0(seen->name, finding->test) == 0));
}

static void describe_cause(struct finding *finding, const struct test_span *span)
{
    const struct test_span *owner = process_owner(finding->process);
    if (span && span != owner && span->phase != PHASE_CALL) {
        finding_note(finding, "that was in the test's %s", test_phase_name(span->phase));
        finding_detail(finding, "test_phase", test_phase_name(span->phase));
    }
    if (span && span != owner && span->runner != RUNNER_PYTEST && is_death(finding))
        finding_note(finding, "the test is the last that called the driver; a later one may have "
                              "begun");
    if (!owner || (span == owner && owner->runner == RUNNER_CTEST))
        return;
    finding_detail(finding, "started_by_test", owner->name);
    if (span == owner)
        finding_note(finding, "that test started this process");
    else
        finding_note(finding, "this process belongs to the %s test %s",
                     owner->runner == RUNNER_CTEST ? "CTest" : "pytest", owner->name);
}

static void attribute(const struct report *report, struct finding *finding)
{
    struct name_set tests = name_set_of(finding->arena, finding->tests);
    const struct test_span *cause = find_cause(finding, &tests);
    add_error_tests(finding, false, &tests);
    /* A lost event may have named one more. */
    if (finding->count > 1 && process_lost_events(finding->process))
        add_name(&tests, UNKNOWN_TEST);
    describe_cause(finding, cause);

    const struct test_span *seen = span_that_saw(finding);
    if (seen && !finding->first_seen.test)
        finding->first_seen.test = seen->name;
    find_victims(report, finding, seen);
}

static bool has_tests(const struct report *report)
{
    FOR_EACH (const struct trace, trace, report->traces)
        FOR_EACH (const struct process, process, trace->processes)
            if (process_tests(process)->len)
                return true;
    return false;
}

void rule_tests(struct report *report)
{
    if (!has_tests(report))
        return;
    FOR_EACH (struct finding, finding, report->findings)
        if (finding->process)
            attribute(report, finding);
}
