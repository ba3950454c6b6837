/* Ranks: who is one, which failure is the cause, clocks, and merging. */
#include <jansson.h>

#include "analyzer/findings/merge.h"
#include "analyzer/findings/rank_set.h"
#include "analyzer/model/job.h"
#include "analyzer/rules/rules.h"
#include "format/time_units.h"
#include "tests/unit/fake_trace.h"

#define SIGNED_SECOND ((int64_t)SECOND)

enum { SIZE = 4, STARTED = 1700000000 };

static struct report *job;

static const char *look_up(const void *variables, const char *name)
{
    return g_environ_getenv((char **)variables, name);
}

static void expect_place(const char *environment, const char *wanted)
{
    g_auto(GStrv) variables = g_strsplit(environment, " ", -1);
    struct membership found;
    g_autofree char *place =
        membership_find(look_up, variables, &found)
            ? g_strdup_printf("%s %d/%d", found.launcher, found.rank, found.size)
            : g_strdup("none");
    assert_string_equal(place, wanted);
}

#define TASK "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 "

static void the_innermost_launcher_gives_the_rank(void **state)
{
    (void)state;
    expect_place(TASK, "srun 1/2");
    expect_place(TASK "PMI_RANK=1 PMI_SIZE=2", "srun 1/2");
    expect_place(TASK "PMI_RANK=5 PMI_SIZE=8", "mpiexec 5/8");
    expect_place(TASK "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8", "mpirun 5/8");
    expect_place(TASK "TORCHELASTIC_RUN_ID=none RANK=0 WORLD_SIZE=2", "torchrun 0/2");
    expect_place(TASK "RANK=0 WORLD_SIZE=2", "srun 1/2");
    expect_place(TASK "RANK=11 WORLD_SIZE=16", "other 11/16");
    expect_place("SLURM_STEP_ID=4294967290 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2", "none");
    expect_place("RANK=2 WORLD_SIZE=2", "none");
    expect_place("RANK=-1 WORLD_SIZE=2", "none");
    expect_place("RANK=first WORLD_SIZE=99999999999", "none");
}

static void release_json(void *json)
{
    json_decref(json);
}

/* Each rank has a process that was ended. Rank N's wall clock is N times `skew` ahead. */
static void make_job(bool one_host, int64_t skew)
{
    job = report_from_traces(NULL, 0);
    for (int rank = 0; rank < SIZE; rank++) {
        struct trace *trace = trace_create("trace");
        json_t *manifest = json_pack(
            "{ss sI s{ss ss si si}}", "boot", arena_printf(trace->arena, "%d", one_host ? 0 : rank),
            "started", (json_int_t)STARTED + rank * skew / SIGNED_SECOND, "job", "launcher", "srun",
            "id", "9", "rank", rank, "size", SIZE);
        trace->manifest = arena_adopt(trace->arena, manifest, release_json);
        trace->clock_offset = STARTED * SIGNED_SECOND + rank * skew;
        trace->finished = true;
        trace->exit_signal = 15;
        trace_process(trace, 1)->progress.present = true;
        g_ptr_array_add(job->traces, trace);
    }
}

static int destroy_job(void **state)
{
    (void)state;
    report_destroy(g_steal_pointer(&job));
    return 0;
}

static struct process *process_of(int rank)
{
    return trace_process(job->traces->pdata[rank], 1);
}

static struct finding *add(int rank, enum finding_kind kind, int64_t second)
{
    return report_add(job, kind, process_of(rank), second * SIGNED_SECOND);
}

static struct finding *add_hang(int rank, const char *kernel, int64_t second)
{
    struct finding *hang = add(rank, FINDING_HANG, second);
    hang->kernel = kernel;
    finding_identify(hang, "%s", kernel);
    return hang;
}

static void judge(void)
{
    job_align_clocks(job->traces);
    rule_ranks(job);
    job->findings = findings_merge(job->arena, job->findings);
}

static const char *notes_of(const struct finding *finding)
{
    GString *text = g_string_new(NULL);
    FOR_EACH (const char, note, finding->notes)
        g_string_append_printf(text, "%s\n", note);
    return arena_string(job->arena, text);
}

static void a_fault_is_the_cause_whatever_the_clocks_say(void **state)
{
    for (int skew = -3; skew <= 3; skew += 3) {
        make_job(false, skew * SIGNED_SECOND / 2);
        struct finding *hang = add_hang(0, "ncclDevKernel_AllReduce", 1);
        struct finding *killed = add(3, FINDING_PROCESS_KILLED, 2),
                       *fault = add(2, FINDING_KERNEL_FAULT, 500);
        judge();
        assert_ptr_equal(job->findings->pdata[0], fault);
        assert_int_equal(hang->severity, SEVERITY_NOTE);
        assert_int_equal(killed->severity, SEVERITY_NOTE);
        assert_string_equal(notes_of(fault), "rank 0 then hung\nranks 1, 3 then were ended\n");
        destroy_job(state);
    }
}

static void what_clearly_came_first_is_no_consequence(void **state)
{
    (void)state;
    make_job(true, 0);
    struct finding *hang = add_hang(0, "spin", 1), *killed = add(1, FINDING_PROCESS_KILLED, 99);
    struct finding *starved = add(3, FINDING_PROCESS_KILLED, 101);
    finding_identify(starved, "memory");
    finding_detail(starved, "cause", "host-memory");
    add(2, FINDING_KERNEL_FAULT, 100);
    judge();
    assert_int_equal(hang->severity, SEVERITY_ERROR);
    assert_int_equal(killed->severity, SEVERITY_ERROR);
    assert_int_equal(starved->severity, SEVERITY_ERROR);
}

static void kills_on_different_hosts_are_not_put_in_order(void **state)
{
    (void)state;
    make_job(false, 0);
    add(0, FINDING_PROCESS_KILLED, 1);
    add(1, FINDING_PROCESS_KILLED, 2);
    judge();
    assert_int_equal(job->findings->len, 1);
    assert_int_equal(((struct finding *)job->findings->pdata[0])->processes->len, 2);
    assert_contains(notes_of(job->findings->pdata[0]), "ranks 2-3 then were ended");
}

static void a_rank_stuck_in_its_own_kernel_holds_up_the_collective(void **state)
{
    (void)state;
    make_job(false, 0);
    for (int rank = 0; rank < 3; rank++)
        add_hang(rank, "ncclDevKernel_AllReduce", 1);
    struct finding *stuck = add_hang(3, "solve", 2);
    judge();
    assert_ptr_equal(job->findings->pdata[0], stuck);
    assert_string_equal(notes_of(stuck), "ranks 0-2 then hung\n");
}

static void a_hang_with_no_cause_points_at_the_ranks_that_are_not_in_it(void **state)
{
    (void)state;
    make_job(false, 0);
    struct finding *hang = add_hang(0, "ncclDevKernel_AllReduce", 1);
    add_hang(1, "ncclDevKernel_AllReduce", 2);
    process_of(3)->progress.exited = true;
    judge();
    assert_int_equal(hang->severity, SEVERITY_ERROR);
    assert_contains(notes_of(hang), "rank 3 exited without hanging");
    assert_contains(notes_of(hang), "rank 2 had no stuck GPU work");
}

static void an_error_that_its_rank_survived_explains_no_hang(void **state)
{
    (void)state;
    make_job(false, 0);
    add(1, FINDING_API_ERROR, 1)->code = 1;
    add_hang(1, "ncclDevKernel_AllReduce", 2);
    struct finding *hang = add_hang(0, "ncclDevKernel_AllReduce", 2);
    judge();
    assert_int_equal(hang->severity, SEVERITY_ERROR);
}

static void causes_are_ordered_across_clocks_that_differ(void **state)
{
    (void)state;
    make_job(false, -3600 * SIGNED_SECOND);
    struct finding *later = add(3, FINDING_KERNEL_FAULT, 20),
                   *first = add(0, FINDING_OUT_OF_MEMORY, 10);
    judge();
    assert_ptr_equal(job->findings->pdata[0], first);
    assert_ptr_equal(job->findings->pdata[1], later);
}

static void a_file_servers_clock_corrects_a_hosts(void **state)
{
    (void)state;
    make_job(false, SIGNED_SECOND);
    const struct trace *ahead = job->traces->pdata[2];
    json_object_set_new(json_object_get(ahead->manifest, "job"), "clock_skew",
                        json_integer(-2 * SIGNED_SECOND));
    judge();
    assert_int_equal(job_time(ahead, 5), job_time(job->traces->pdata[0], 5));
}

static void merging_unites_tests_and_victims(void **state)
{
    (void)state;
    make_job(true, 0);
    struct finding *findings[3];
    for (int i = 0; i < 3; i++) {
        findings[i] = add(i / 2, FINDING_KERNEL_FAULT, i);
        g_ptr_array_add(findings[i]->tests, (void *)arena_printf(job->arena, "test %d", i % 2));
        g_ptr_array_add(findings[i]->victims, (void *)arena_printf(job->arena, "victim %d", i / 2));
        findings[i]->victim_count = 11;
    }
    judge();
    assert_int_equal(job->findings->len, 1);
    assert_int_equal(findings[0]->processes->len, 2);
    assert_int_equal(findings[0]->tests->len, 2);
    assert_int_equal(findings[0]->victims->len, 2);
    assert_int_equal(findings[0]->victim_count, 2 + 3 * 10);
}

static void scattered_ranks_fit_a_line(void **state)
{
    (void)state;
    make_job(true, 0);
    struct rank_set *even = rank_set_create(job->arena);
    for (int rank = 0; rank < 1000; rank += 2)
        rank_set_add(even, rank);
    assert_contains(rank_set_describe(even), "28, 30 and 484 more");
    assert_contains(rank_set_describe_others(even, 2000), "29, 31 and 1484 more");
    assert_string_equal(rank_set_describe_others(even, 2), "rank 1");
}

#define JOB_TEST(name) cmocka_unit_test_teardown(name, destroy_job)

int main(void)
{
    const struct CMUnitTest tests[] = {
        JOB_TEST(the_innermost_launcher_gives_the_rank),
        JOB_TEST(a_fault_is_the_cause_whatever_the_clocks_say),
        JOB_TEST(what_clearly_came_first_is_no_consequence),
        JOB_TEST(kills_on_different_hosts_are_not_put_in_order),
        JOB_TEST(a_rank_stuck_in_its_own_kernel_holds_up_the_collective),
        JOB_TEST(a_hang_with_no_cause_points_at_the_ranks_that_are_not_in_it),
        JOB_TEST(an_error_that_its_rank_survived_explains_no_hang),
        JOB_TEST(causes_are_ordered_across_clocks_that_differ),
        JOB_TEST(a_file_servers_clock_corrects_a_hosts),
        JOB_TEST(merging_unites_tests_and_victims),
        JOB_TEST(scattered_ranks_fit_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
