/* library-missing, driver-missing, and library-shadowed where the loader itself gave up. */
#include <signal.h>
#include <string.h>

#include "analyzer/libraries/load_results.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/rules/failed_call.h"
#include "analyzer/rules/rules.h"
#include "analyzer/rules/setup/library_advice.h"
#include "analyzer/rules/survival.h"
#include "common/text.h"
#include "format/cuda_codes.h"
#include "format/cuda_libraries.h"

enum { EXIT_LOADER = 127, EXIT_SIGNAL = 128, FOLDERS_SHOWN = 6 };

static bool is_driver(const struct library_failure *failure)
{
    return strcmp(failure->family, "cuda") == 0;
}

static bool is_our_own(const char *requester)
{
    return g_str_has_prefix(file_name(requester), "libcutrace-");
}

/* A program tries names until one works. */
static bool was_probe(const struct load_results *load_results,
                      const struct library_failure *failure)
{
    const struct problem *problem = &failure->problem;
    if (failure->stage != STAGE_DLOPEN)
        return false;
    FOR_EACH (const struct library_choice, choice, load_results->choices) {
        bool later = choice->time > failure->time;
        if (is_our_own(choice->requester))
            continue;
        if (problem->kind == PROBLEM_SYMBOL || problem->kind == PROBLEM_VERSION) {
            if (later && (strcmp(choice->winner->path, problem->requester) == 0 ||
                          strcmp(choice->requester, problem->requester) == 0))
                return true;
        } else if (strcmp(choice->family, failure->family) == 0) {
            if (later || (!failure->dependency && failure->answered_later))
                return true;
        } else if (later && !is_cuda_library(problem->library) &&
                   strcmp(file_name(choice->winner->path), file_name(problem->requester)) == 0) {
            return true;
        }
    }
    return is_our_own(problem->requester);
}

/* Some go on to try the rest, after one has worked. */
static bool had_other_version(const struct load_results *load_results,
                              const struct library_failure *failure)
{
    FOR_EACH (const struct library_choice, choice, load_results->choices)
        if (failure->stage == STAGE_DLOPEN && !failure->dependency &&
            strcmp(choice->family, failure->family) == 0 &&
            strcmp(choice->requester, failure->problem.requester) == 0)
            return true;
    return false;
}

/* It did new work on the GPU afterwards, so it could do without the library. */
static bool went_on(const struct process *process, uint64_t time)
{
    return process_began_work(process, time, UINT64_MAX) || parent_went_on(process);
}

/* The tests after it may not need the library, and so their work is no sign that this one did not.
 */
static bool stopped_test(const struct process *process, uint64_t time)
{
    const struct test_span *test = process_span_at(process, time);
    return test && test->outcome == TEST_FAILED && test->ended &&
           !process_began_work(process, time, test->ended);
}

static bool is_consequence(const struct error *error, uint64_t time)
{
    int code = error->event->code;
    return error->time >= time && !error_is_benign(error) &&
           (code == ERROR_INVALID_CONTEXT || code == ERROR_NOT_INITIALIZED);
}

/* Start-up was cut short, and later calls found nothing set up. */
static void claim_consequences(struct finding *finding)
{
    const struct process *process = finding->process;
    if (process_events(process, EVENT_context)->len)
        return;
    FOR_EACH (struct error, error, process->errors) {
        int code = error->event->code;
        if (error->claimed || !is_consequence(error, finding->time))
            continue;
        if (!finding->follow_on) {
            finding_seen_by(finding, error);
            finding_note(finding, "the program went on with no context, and %s failed with %s",
                         finding_first_call(finding), finding_keep(finding, format_result(code)));
        }
        finding_absorb(finding, error);
    }
}

static bool has_other_cause(const struct report *report, const struct finding *finding)
{
    FOR_EACH (const struct finding, other, report->findings)
        if (other->process == finding->process && other->severity == SEVERITY_ERROR &&
            !finding_has_trait(other, TRAIT_LIBRARY) && other != finding)
            return true;
    FOR_EACH (const struct error, error, finding->process->errors)
        if (!error->claimed && !error_is_benign(error) && error->time < finding->time &&
            !error_was_retried(error, false))
            return true;
    return false;
}

/*
 * The driver looks for parts that it seldom needs. Libraries such as cuBLAS look for the driver as
 * they are loaded, even into a program that never uses the GPU.
 */
static bool is_idle_look(const struct library_failure *failure)
{
    const char *requester = file_name(failure->problem.requester);
    return g_str_has_prefix(requester, "libcuda.so") ||
           (is_driver(failure) && !failure->dependency && is_cuda_library(requester) &&
            !g_str_has_prefix(requester, "libcudart"));
}

/* Being killed or interrupted is no answer to a library's absence. */
static bool gave_up(const struct trace *trace, const struct load_results *load_results)
{
    int signal = trace->exit_signal ? trace->exit_signal : trace->exit_code - EXIT_SIGNAL;
    if (load_results->status >= 0)
        return load_results->status && trace_command_failed(trace);
    return signal == SIGABRT || signal == SIGSEGV || signal == SIGBUS;
}

/* Programs probe for optional functions all the time, so it takes a better copy to matter. */
static bool is_suspect(const struct load_results *load_results,
                       const struct library_failure *failure)
{
    if (failure->stage != STAGE_DLSYM)
        return !was_probe(load_results, failure);
    FOR_EACH (const struct library_copy, copy, failure->providers)
        if (failure->choice && load_results->status &&
            !(is_driver(failure) && strstr(copy->path, "compat/")))
            return true;
    return false;
}

/* Of the failures before the first error, the last is the best suspect. */
static bool is_superseded(const struct process *process, const struct load_results *load_results,
                          const struct library_failure *failure)
{
    uint64_t limit = UINT64_MAX, own = failure->time, others = 0;
    FOR_EACH (const struct error, error, process->errors)
        if (is_consequence(error, failure->time))
            limit = MIN(limit, error->time);
    FOR_EACH (const struct library_failure, other, load_results->failures) {
        if (other->time >= limit || !is_suspect(load_results, other) || is_idle_look(other) ||
            (!other->dependency && is_cuda_library(other->problem.requester)))
            continue;
        if (strcmp(other->family, failure->family) == 0)
            own = MAX(own, other->time);
        else if (!is_driver(failure) || other->stage == STAGE_DLSYM)
            others = MAX(others, other->time);
    }
    return others > own;
}

static uint64_t last_try(const struct load_results *load_results,
                         const struct library_failure *failure)
{
    uint64_t time = failure->time;
    FOR_EACH (const struct library_failure, other, load_results->failures)
        if (strcmp(other->family, failure->family) == 0)
            time = MAX(time, other->time);
    return time;
}

static bool was_fatal(const struct report *report, struct finding *finding,
                      const struct load_results *load_results,
                      const struct library_failure *failure)
{
    const struct trace *trace = finding->process->trace;
    if (failure->stage == STAGE_START)
        return trace_command_failed(trace);
    if (failure->stage == STAGE_CALL)
        return trace->exit_code == EXIT_LOADER;
    if (went_on(finding->process, failure->time) || has_other_cause(report, finding) ||
        is_superseded(finding->process, load_results, failure))
        return false;
    claim_consequences(finding);
    return finding->follow_on ||
           (gave_up(trace, load_results) && !is_idle_look(failure) &&
            !process_carried_on(finding->process, last_try(load_results, failure)));
}

static void note_places(struct finding *finding, const struct library_failure *failure)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const char *reason = "";
    unsigned count = 0;
    FOR_EACH (const struct place, place, failure->sought) {
        if (!strstr(place->reason, "PATH") || ++count > FOLDERS_SHOWN)
            continue;
        if (strcmp(place->reason, reason) != 0)
            g_string_append_printf(text, "%s%s ", text->len ? ", " : "", place->reason);
        else
            g_string_append_c(text, ':');
        g_string_append(text, place->folder);
        reason = place->reason;
    }
    if (count > FOLDERS_SHOWN)
        g_string_append_printf(text, " and %u more", count - FOLDERS_SHOWN);
    if (failure->sought->len)
        finding_note(finding, "it was sought in %s%sthe loader's cache and the default folders",
                     text->str, text->len ? ", " : "");
}

static bool help_find(struct finding *finding, const struct library_failure *failure)
{
    const struct load_results *load_results = process_load_results(finding->process);
    const char *asked = failure->problem.library;
    FOR_EACH (const struct library_copy, copy, failure->copies) {
        const char *command = command_to_find(finding->arena, file_name(asked), copy,
                                              failure->problem.kind == PROBLEM_OTHER);
        /* A compatibility libcuda is no use without the driver that is missing. */
        if (copy->stub || !command || strcmp(copy->path, asked) == 0 ||
            (is_driver(failure) && strstr(copy->path, "compat/")))
            continue;
        finding_note(finding, "there is a copy at %s", library_describe(finding->arena, copy));
        finding_detail(finding, "other_path", copy->path);
        finding_detail(finding, "other_version", copy->version);
        if (strchr(asked, '/') && failure->problem.kind == PROBLEM_ABSENT)
            finding_help(finding, "point the program at that copy, in place of %s", asked);
        else if (!g_str_has_prefix(load_results->library_path, load_results->outer_library_path) &&
                 !g_str_has_suffix(load_results->library_path, load_results->outer_library_path))
            finding_help(finding, "the command sets its own LD_LIBRARY_PATH; after that, add: %s",
                         command);
        else
            finding_help(finding, "let the loader find it: %s", command);
        return true;
    }
    return false;
}

static void help_install_driver(struct finding *finding)
{
    finding_help(finding, "install the NVIDIA driver, or start the container with its GPUs "
                          "(docker run --gpus all); cutrace doctor checks the result");
}

static void describe_missing(struct finding *finding, const struct library_failure *failure)
{
    const struct problem *problem = &failure->problem;
    const char *name = file_name(problem->library);
    finding_title(finding, "%s%s %s", is_driver(failure) ? "the NVIDIA driver's " : "", name,
                  problem->kind == PROBLEM_ABSENT ? "was not found" : "could not be loaded");
    finding_detail(finding, "library", name);
    finding_note(finding, "%s %s it", problem->requester,
                 failure->dependency ? "needs" : "tried to load");
    if (problem->kind == PROBLEM_OTHER && !*problem->message)
        finding_note(finding, "%s is damaged: it is cut short, or is no library", problem->library);
    else if (problem->kind != PROBLEM_ABSENT || strchr(problem->library, '/'))
        finding_note(finding, "the loader says: %s",
                     *problem->message ? problem->message : "no such file");
    note_places(finding, failure);
    if (help_find(finding, failure))
        return;
    finding_note_copies(finding, "this machine has", failure->copies);
    if (is_driver(failure))
        help_install_driver(finding);
    else if (g_str_has_prefix(failure->family, "nvidia-"))
        finding_help(finding,
                     "%s comes with the NVIDIA driver: install that, or start the container with "
                     "its GPUs (docker run --gpus all)",
                     name);
    else
        finding_help(finding, "install the package that has %s%s", name,
                     failure->copies->len ? ", or use a build made for a version that is here"
                                          : "");
}

static void describe_lacking(struct finding *finding, const struct library_failure *failure)
{
    const struct problem *problem = &failure->problem;
    finding_title(finding, "the %s that was loaded lacks %s%s, which %s %s",
                  file_name(problem->library), problem->kind == PROBLEM_VERSION ? "version " : "",
                  problem->symbol, file_name(problem->requester),
                  failure->stage == STAGE_DLSYM ? "asked for" : "needs");
    finding_detail(finding, "symbol", problem->symbol);
    if (failure->choice)
        finding_note_choice(finding, failure->choice);
    if (failure->choice && failure->providers->len)
        finding_help_prefer(finding, failure->choice, failure->providers->pdata[0]);
    else if (is_driver(failure))
        finding_help(finding, "update the NVIDIA driver");
    else
        finding_help(finding, "install the %s of the CUDA release that %s was built for",
                     file_name(problem->library), problem->requester);
}

static bool is_lacking(const struct library_failure *failure)
{
    return failure->problem.kind == PROBLEM_SYMBOL || failure->problem.kind == PROBLEM_VERSION;
}

static enum finding_kind kind_of(const struct library_failure *failure)
{
    if (!is_lacking(failure))
        return is_driver(failure) ? FINDING_DRIVER_MISSING : FINDING_LIBRARY_MISSING;
    if (failure->providers->len)
        return FINDING_LIBRARY_SHADOWED;
    return is_driver(failure) ? FINDING_DRIVER_MISMATCH : FINDING_LIBRARY_MISSING;
}

/* Not worth a warning. */
static bool is_noise(const struct process *process, const struct load_results *load_results,
                     const struct library_failure *failure)
{
    static const char *const compilers[] = {"libnvrtc", "libnvJitLink"};
    if (failure->stage == STAGE_DLSYM)
        return !gave_up(process->trace, load_results) || went_on(process, failure->time);
    if (is_driver(failure) && is_idle_look(failure) &&
        (failure->while_starting ||
         HAS_ANY_PREFIX(file_name(failure->problem.requester), compilers)))
        return true;
    return had_other_version(load_results, failure) ||
           (is_driver(failure) && process_succeeded(process) &&
            trace_command_failed(process->trace));
}

static void add_finding(struct report *report, const struct process *process,
                        const struct library_failure *failure)
{
    const struct load_results *load_results = process_load_results(process);
    struct finding *finding = report_add(report, kind_of(failure), process, failure->time);
    finding->certainty = failure->stage == STAGE_START ? CERTAINTY_PROVEN : CERTAINTY_LIKELY;
    finding_identify(finding, "%s %s", failure->family, failure->problem.symbol);
    if (is_lacking(failure))
        describe_lacking(finding, failure);
    else
        describe_missing(finding, failure);
    if (failure->stage == STAGE_START)
        finding_note(finding, "so the loader refused to start %s", load_results->program);
    bool fatal = was_fatal(report, finding, load_results, failure);
    if (!fatal) {
        finding->severity = SEVERITY_WARNING;
        finding->tied = stopped_test(process, last_try(load_results, failure));
    }
    if (!fatal && is_noise(process, load_results, failure))
        g_ptr_array_remove(report->findings, finding);
    else if (fatal && failure->stage == STAGE_CALL)
        finding_note(finding, "so the loader ended %s, with status 127", load_results->program);
    else if (failure->stage != STAGE_START && !finding->follow_on)
        finding_admit_doubt(finding);
}

/* Of the names tried for one library, the one that a copy here answers to says the most. */
static unsigned usefulness(const struct library_failure *failure)
{
    if (is_idle_look(failure))
        return !failure->while_starting;
    if (is_lacking(failure))
        return failure->stage == STAGE_DLSYM ? 5 : 6;
    const char *name = failure->problem.library;
    FOR_EACH (const struct library_copy, copy, failure->copies)
        if (!copy->stub && g_ptr_array_find_with_equal_func(copy->names, name, g_str_equal, NULL))
            return 4;
    return strchr(name, '/') ? 2 : 3;
}

static bool stands_for_family(const struct load_results *load_results,
                              const struct library_failure *failure)
{
    bool earlier = true;
    FOR_EACH (const struct library_failure, other, load_results->failures) {
        earlier &= other != failure;
        if (strcmp(other->family, failure->family) == 0 && is_suspect(load_results, other) &&
            usefulness(other) + earlier > usefulness(failure))
            return false;
    }
    return is_suspect(load_results, failure);
}

void rule_libraries(struct report *report, const struct process *process)
{
    const struct load_results *load_results = process_load_results(process);
    /* The driver comes first, since without it no other library matters. */
    for (int driver = 1; load_results && driver >= 0; driver--)
        FOR_EACH (const struct library_failure, failure, load_results->failures)
            if (is_driver(failure) == driver && stands_for_family(load_results, failure))
                add_finding(report, process, failure);
}
