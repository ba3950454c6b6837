/* Runs random streams until a kernel faults, and checks the verdict against what really ran. */
#include "tests/unit/fake_trace.h"

enum { SEED = 7, ROUNDS = 10000, STREAMS_MAX = 4, OPS_MAX = 40, WAITING_LISTED = 8 };

struct lane {
    struct event_snapshot_op ops[OPS_MAX + 1]; /* by index */
    uint64_t queued, marked;
    uint64_t finished, landed; /* an op, and the value of a mark */
    bool running;              /* the op after `finished` */
};

static GRand *dice;
static struct lane lanes[STREAMS_MAX + 1]; /* by stream id */
static uint32_t lane_count;

static uint32_t roll(uint32_t sides)
{
    return (uint32_t)g_rand_int_range(dice, 0, (int32_t)sides);
}

static void queue_work(void)
{
    uint32_t marks_in_eight = roll(9), count = 2 + roll(OPS_MAX - 1);
    memset(lanes, 0, sizeof lanes);
    lane_count = 1 + roll(STREAMS_MAX);
    for (uint64_t launch = 1; launch <= count; launch++) {
        uint32_t id = 1 + roll(lane_count), other = 1 + roll(lane_count);
        struct lane *lane = &lanes[id];
        if (roll(8) < marks_in_eight)
            lane->marked = lane->queued;
        struct event_snapshot_op op = {.snapshot = 1,
                                       .stream = id,
                                       .index = lane->queued + 1,
                                       .after = lane->marked,
                                       .state = OP_QUEUED,
                                       .time = launch};
        if (roll(3) == 0) {
            op.kind = OP_WAIT;
            op.wait_stream = other;
            op.wait_index = roll((uint32_t)lanes[other].queued + 1);
        } else {
            op.kernel = 1;
            op.launch = launch;
        }
        lane->ops[++lane->queued] = op;
    }
}

/* Landing a mark is a step of its own, so an op can have finished with nothing to show for it. */
static void step(struct lane *lane)
{
    if (lane->finished == lane->queued)
        return;
    const struct event_snapshot_op *next = &lane->ops[lane->finished + 1];
    if (lane->landed < next->after) {
        lane->landed = next->after;
    } else if (next->kind == OP_WAIT) {
        lane->finished += lanes[next->wait_stream].finished >= next->wait_index;
    } else {
        lane->finished += lane->running;
        lane->running = !lane->running;
    }
}

/* Gives how many kernels the marks alone leave in doubt. */
static unsigned write_snapshot(void)
{
    unsigned in_doubt = 0;
    ADD(kernel, .id = 1, .name = "work");
    ADD(snapshot, .id = 1, .reason = SNAPSHOT_EXIT, .code = 700, .context = 1);
    for (uint32_t id = 1; id <= lane_count; id++) {
        const struct lane *lane = &lanes[id];
        uint64_t synced = roll(4) ? 0 : roll((uint32_t)lane->finished + 1);
        uint64_t done = MAX(lane->landed, synced), waiting = 0;
        if (done == lane->queued)
            continue;
        ADD(snapshot_stream, .snapshot = 1, .stream = id, .context = 1, .done = done,
            .queued = lane->queued);
        /* The recorder lists some finished ops only now and then. */
        for (uint64_t i = roll(2) ? 1 : done + 1; i <= lane->queued; i++) {
            const struct event_snapshot_op *op = &lane->ops[i];
            if (op->after > done && waiting++ >= WAITING_LISTED)
                break;
            in_doubt += op->launch && i > done && op->after <= done;
            fake_trace_add((struct event){.type = EVENT_snapshot_op, .as.snapshot_op = *op});
        }
    }
    fake_trace_end_snapshot(1);
    return in_doubt;
}

static bool lists(const struct finding *finding, uint64_t launch)
{
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        if (culprit->op->launch == launch)
            return true;
    return false;
}

static void any_running_kernel_is_listed_and_proof_is_never_wrong(void **state)
{
    (void)state;
    unsigned proven = 0, narrowed = 0;
    dice = g_rand_new_with_seed(SEED);
    for (int round = 0; round < ROUNDS; round++) {
        fake_trace_restart();
        queue_work();
        for (uint32_t steps = roll(OPS_MAX); steps > 0; steps--)
            step(&lanes[1 + roll(lane_count)]);
        unsigned in_doubt = write_snapshot(), running = 0;
        const struct finding *finding = fake_trace_only_finding("kernel-fault");
        /* The snapshot is the same whichever of them faults. */
        for (const struct lane *lane = lanes + 1; lane <= lanes + lane_count; lane++) {
            running += lane->running;
            if (lane->running && !lists(finding, lane->ops[lane->finished + 1].launch))
                fail_msg("round %d drops a running kernel:\n%s", round, fake_trace_text());
        }
        if (running && finding->certainty == CERTAINTY_PROVEN) {
            assert_int_equal(finding->culprits->len, 1);
            proven++;
        }
        narrowed += running && finding->culprits->len < in_doubt;
    }
    g_rand_free(dice);
    assert_in_range(proven, ROUNDS / 50, ROUNDS);
    assert_in_range(narrowed, ROUNDS / 100, ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(any_running_kernel_is_listed_and_proof_is_never_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
