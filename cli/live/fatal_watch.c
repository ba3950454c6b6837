#include "cli/live/fatal_watch.h"

#include "analyzer/model/job.h"
#include "analyzer/output/text.h"
#include "analyzer/rules/job/rank_root_cause.h"
#include "cli/live/announce.h"
#include "cli/live/on_error.h"
#include "cli/storage/announced.h"
#include "cli/storage/deliver.h"
#include "common/procfs.h"
#include "format/time_units.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* A command that the fault ends within this time gets only the final report, below its own output.
 */
#define HOLD (500 * MILLISECOND)
/* For a snapshot to follow the kernel driver's word. A trap's error takes the driver seconds. */
#define SNAPSHOT_PATIENCE (10 * SECOND)
/* For the process log to say how a process ended. */
#define DEATH_DELAY (250 * MILLISECOND)
#define DEADLINE (120 * SECOND)

/* Analyses that find nothing, as of workers that are ended on purpose, take a tenth of a CPU. */
enum { IDLE_FACTOR = 10, EXIT_NOTHING = 3 };
/* A fault waits for that only in a run that has had this many suppressed ones in a row. */
enum { FRUITLESS_FAULTS = 3 };

struct fatal_watch {
    const struct workspace *workspace;
    GHashTable *seen;   /* by a living process's key: what of its faults has been looked into */
    GHashTable *keys;   /* of the processes to look into next */
    bool has_fault;     /* rather than only deaths */
    unsigned fruitless; /* analyses of faults since the last that found something */
    uint64_t noticed, started, rest_until;
    pid_t analysis; /* or 0 */
};

static GHashTable *table_by_key(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

struct fatal_watch *fatal_watch_create(const struct workspace *workspace)
{
    announced_init();
    on_error_init(workspace->options);
    struct fatal_watch watch = {workspace, .seen = table_by_key(), .keys = table_by_key()};
    return g_memdup2(&watch, sizeof watch);
}

void fatal_watch_destroy(struct fatal_watch *watch)
{
    if (watch->analysis)
        announced_end_analysis(watch->analysis);
    g_hash_table_unref(watch->seen);
    g_hash_table_unref(watch->keys);
    g_free(watch);
}

/* Changes with each fault, and is 0 without one. In deep mode, a dump is worth the wait. */
static size_t fault_state(const struct fatal_watch *watch, const struct page_header *header,
                          uint64_t now)
{
    if (header->failed)
        return header->failed + 1UL;
    return header->faulted && now > header->faulted + SNAPSHOT_PATIENCE &&
           !watch->workspace->options->deep;
}

void fatal_watch_note(struct fatal_watch *watch, const struct page_header *header, bool alive,
                      uint64_t now)
{
    const uint64_t *key = &header->process;
    size_t state = fault_state(watch, header, now);
    bool faulted = state != GPOINTER_TO_SIZE(g_hash_table_lookup(watch->seen, key));
    if (!alive)
        g_hash_table_remove(watch->seen, key);
    else if (faulted)
        g_hash_table_insert(watch->seen, g_memdup2(key, sizeof *key), GSIZE_TO_POINTER(state));
    if (!faulted && (alive || header->exited))
        return;
    if (!g_hash_table_size(watch->keys))
        watch->noticed = now;
    g_hash_table_add(watch->keys, g_memdup2(key, sizeof *key));
    watch->has_fault |= faulted;
}

/* Another process may be half-way through its snapshot, and a rank may die of another's failure. */
static bool is_settled(const struct finding *finding, GHashTable *keys)
{
    struct membership membership;
    if (finding_may_follow_rank(finding) && process_membership(finding->process, &membership) &&
        membership.size > 1)
        return false;
    FOR_EACH (const struct process, process, finding->processes)
        if (g_hash_table_contains(keys, &process->key))
            return true;
    return false;
}

static int report_fatal(const struct fatal_watch *watch)
{
    const struct workspace *workspace = watch->workspace;
    g_autofree char *ignored = NULL; /* the final analysis will say so */
    struct report *report =
        report_create_live(workspace->named ? workspace->named : workspace->trace,
                           deliver_suppressions(), false, &ignored);
    if (!report)
        return EXIT_NOTHING;
    GPtrArray *fatal = arena_list(report->arena);
    FOR_EACH (struct finding, finding, report->findings)
        if (finding->severity == SEVERITY_ERROR && finding_has_trait(finding, TRAIT_FATAL) &&
            is_settled(finding, watch->keys))
            g_ptr_array_add(fatal, finding);
    if (!fatal->len)
        return EXIT_NOTHING;
    /* Meanwhile, since looking up the places in it takes time. */
    FOR_EACH (const struct finding, finding, fatal)
        g_free(text_of_finding(report, finding));
    uint64_t now = clock_now(), due = watch->noticed + HOLD;
    if (now < due)
        g_usleep((due - now) / MICROSECOND);
    announce_fatal(workspace, report, fatal);
    return EXIT_SUCCESS;
}

static void collect(struct fatal_watch *watch, uint64_t now)
{
    int status = 0;
    if (waitpid(watch->analysis, &status, WNOHANG) == 0) {
        if (now > watch->started + DEADLINE)
            kill(watch->analysis, SIGKILL);
        return;
    }
    watch->analysis = 0;
    if (status)
        watch->rest_until = now + IDLE_FACTOR * (now - watch->started);
    else
        watch->fruitless = watch->rest_until = 0;
}

void fatal_watch_step(struct fatal_watch *watch, uint64_t now)
{
    if (watch->analysis)
        collect(watch, now);
    bool urgent = watch->has_fault && watch->fruitless < FRUITLESS_FAULTS;
    if (watch->analysis || !g_hash_table_size(watch->keys) ||
        (!urgent && now < MAX(watch->rest_until, watch->noticed + DEATH_DELAY)))
        return;
    pid_t pid = announced_fork_analysis();
    if (pid == 0)
        _exit(report_fatal(watch));
    if (pid < 0)
        return;
    watch->analysis = pid;
    watch->started = now;
    watch->fruitless += watch->has_fault;
    watch->has_fault = false;
    g_hash_table_remove_all(watch->keys);
}
