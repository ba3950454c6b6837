#include "analyzer/dump/fault.h"

#include "format/cuda_codes.h"

enum { WARP_SIZE = 32 };
enum { EXCEPTION_DEVICE_ADDRESS = 10, EXCEPTION_ASSERT = 12 };

/* By the debugger's exception number. A result is given only where one clearly corresponds. */
static const struct {
    const char *name;
    int result;
} exceptions[] = {
    [1] = {"illegal address", ERROR_ILLEGAL_ADDRESS},
    [2] = {"stack overflow", 0},
    [3] = {"hardware stack overflow", ERROR_HARDWARE_STACK},
    [4] = {"illegal instruction", ERROR_ILLEGAL_INSTRUCTION},
    [5] = {"shared or local memory address out of range", ERROR_ILLEGAL_ADDRESS},
    [6] = {"misaligned address", ERROR_MISALIGNED_ADDRESS},
    [7] = {"address in the wrong memory space", ERROR_INVALID_ADDRESS_SPACE},
    [8] = {"invalid program counter", ERROR_INVALID_PC},
    [9] = {"hardware stack overflow", ERROR_HARDWARE_STACK},
    [EXCEPTION_DEVICE_ADDRESS] = {"illegal address", ERROR_ILLEGAL_ADDRESS},
    [11] = {"misaligned address", ERROR_MISALIGNED_ADDRESS},
    [EXCEPTION_ASSERT] = {"failed assertion", ERROR_ASSERT},
    [13] = {"failed device-side system call", 0},
    [14] = {"illegal address", ERROR_ILLEGAL_ADDRESS},
    [17] = {"cluster shared memory address out of range", 0},
    [18] = {"access to a block that is not in the cluster", 0},
    [19] = {"corrupted stack", 0},
    [20] = {"bad tensor memory access", 0},
    [21] = {"tensor memory left allocated", ERROR_TENSOR_MEMORY_LEAK},
    [22] = {"call that needs a newer driver", 0},
    [23] = {"misaligned program counter", 0},
    [24] = {"program counter overflow", 0},
    [25] = {"misaligned register", 0},
    [26] = {"badly encoded instruction", ERROR_ILLEGAL_INSTRUCTION},
    [27] = {"illegal instruction operand", ERROR_ILLEGAL_INSTRUCTION},
    [28] = {"register out of range", 0},
    [29] = {"invalid constant memory address", 0},
    [30] = {"illegal address", ERROR_ILLEGAL_ADDRESS},
    [31] = {"arrival at a barrier that is locked or already complete", 0},
    [32] = {"uncorrectable error in cluster shared memory", 0},
    [33] = {"stack overflow", 0},
    [34] = {"access to a block that is not in the cluster", 0},
    [35] = {"stack overflow", 0},
    [36] = {"failed system call of a tensor copy (TMA)", 0},
};

static void name_exception(struct fault *fault, uint32_t exception)
{
    bool known = exception < G_N_ELEMENTS(exceptions) && exceptions[exception].name;
    fault->name = known ? exceptions[exception].name : "unknown exception";
    fault->result = known ? exceptions[exception].result : 0;
    /* The memory system reports this one late, against whatever is running by then. */
    fault->approximate |= exception == EXCEPTION_DEVICE_ADDRESS;
}

static struct fault sm_fault(const struct sections *core, struct row sm)
{
    uint32_t exception = cursor_u32_at(sm.data, SM_EXCEPTION);
    if (!exception)
        return (struct fault){0};
    struct fault fault = {.evidence = EVIDENCE_NO_PC,
                          .device = table_parent(core, sm.table, TABLE_DEVICES)};
    if (cursor_u32_at(sm.data, SM_HAS_ERROR_PC)) {
        fault.evidence = EVIDENCE_SM_PC;
        fault.pc = cursor_u64_at(sm.data, SM_ERROR_PC);
    }
    name_exception(&fault, exception);
    return fault;
}

/* Gives the SM. */
static struct row place_warp(const struct sections *core, struct row warp, struct fault *fault)
{
    fault->block = table_parent(core, warp.table, TABLE_BLOCKS);
    struct row sm = table_parent(core, fault->block.table, TABLE_SMS);
    fault->device = table_parent(core, sm.table, TABLE_DEVICES);
    return sm;
}

static struct fault warp_fault(const struct sections *core, struct row warp)
{
    if (!cursor_u32_at(warp.data, WARP_HAS_ERROR_PC))
        return (struct fault){0};
    struct fault fault = {.evidence = EVIDENCE_WARP_PC,
                          .pc = cursor_u64_at(warp.data, WARP_ERROR_PC)};
    struct row sm = place_warp(core, warp, &fault);
    name_exception(&fault, cursor_u32_at(sm.data, SM_EXCEPTION));
    return fault;
}

static unsigned count_lanes_with_exception(const struct section *lanes)
{
    unsigned count = 0;
    for (size_t i = 0; i < MIN(section_row_count(lanes), WARP_SIZE); i++)
        count += cursor_u32_at(section_row(lanes, i), LANE_EXCEPTION) != 0;
    return count;
}

static bool lane_trapped(struct row warp, struct row lane)
{
    uint32_t number = cursor_u32_at(lane.data, LANE_NUMBER);
    return cursor_u32_at(warp.data, WARP_AT_TRAP) && number < WARP_SIZE &&
           (cursor_u32_at(warp.data, WARP_ACTIVE_LANES) >> number & 1);
}

/*
 * A warp's error PC is the faulting instruction itself. A trap or an assert has none, and the
 * lane stands just after the trap or the call, which is often on another source line.
 */
static struct fault lane_fault(const struct sections *core, struct row warp, struct row lane)
{
    uint32_t exception = cursor_u32_at(lane.data, LANE_EXCEPTION);
    if (!exception && !lane_trapped(warp, lane))
        return (struct fault){0};

    uint64_t stopped = cursor_u64_at(lane.data, LANE_PC);
    struct fault fault = {.evidence = EVIDENCE_LANE_PC,
                          .pc = stopped - INSTRUCTION_SIZE,
                          .lane = lane,
                          .suspect_lanes = 1};
    place_warp(core, warp, &fault);
    if (!exception) {
        fault.evidence = EVIDENCE_TRAP;
        fault.name = "trap";
        fault.result = ERROR_LAUNCH_FAILED;
        return fault;
    }

    name_exception(&fault, exception);
    if (exception == EXCEPTION_ASSERT)
        return fault;
    struct section lanes = section_at(core, lane.table);
    fault.suspect_lanes = count_lanes_with_exception(&lanes);
    if (cursor_u32_at(warp.data, WARP_HAS_ERROR_PC)) {
        fault.pc = cursor_u64_at(warp.data, WARP_ERROR_PC);
    } else {
        fault.evidence = EVIDENCE_STOPPED_PC;
        fault.pc = stopped;
        fault.approximate = true;
    }
    if (exception == EXCEPTION_DEVICE_ADDRESS) {
        fault.block = fault.lane = (struct row){0};
        fault.suspect_lanes = 0;
    }
    return fault;
}

struct fault fault_find(const struct sections *core)
{
    struct fault best = {0};
    for (size_t table = 1; table < core->count && best.evidence < EVIDENCE_LANE_PC; table++) {
        struct section section = section_at(core, table);
        bool sms = table_is(&section, TABLE_SMS), lanes = table_is(&section, TABLE_LANES);
        if (!sms && !lanes && !table_is(&section, TABLE_WARPS))
            continue;
        struct row warp = lanes ? table_parent(core, table, TABLE_WARPS) : (struct row){0};
        for (size_t i = 0; i < section_row_count(&section); i++) {
            struct row row = {table, i, section_row(&section, i)};
            struct fault fault = sms     ? sm_fault(core, row)
                                 : lanes ? lane_fault(core, warp, row)
                                         : warp_fault(core, row);
            if (fault.evidence > best.evidence)
                best = fault;
        }
    }
    return best;
}

static int most_threads_first(const void *left, const void *right)
{
    const struct stand *a = left, *b = right;
    return (a->threads < b->threads) - (a->threads > b->threads);
}

/* The lanes of one warp can stand at different places, as when only some reach a barrier. */
GArray *stands_find(const struct sections *core)
{
    GArray *stands = g_array_new(FALSE, FALSE, sizeof(struct stand));
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL); /* from 1, by PC */
    for (size_t table = 1; table < core->count; table++) {
        struct section lanes = section_at(core, table);
        if (!table_is(&lanes, TABLE_LANES))
            continue;
        struct row warp = table_parent(core, table, TABLE_WARPS);
        for (size_t i = 0; i < MIN(section_row_count(&lanes), WARP_SIZE); i++) {
            struct row lane = {table, i, section_row(&lanes, i)};
            uint64_t pc = cursor_u64_at(lane.data, LANE_PC);
            if (!pc)
                continue;
            size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, GSIZE_TO_POINTER(pc)));
            if (!number) {
                struct stand stand = {
                    .place = {.name = "still running", .pc = pc, .lane = lane, .suspect_lanes = 1}};
                place_warp(core, warp, &stand.place);
                number = g_array_append_val(stands, stand)->len;
                g_hash_table_insert(numbers, GSIZE_TO_POINTER(pc), GSIZE_TO_POINTER(number));
            }
            g_array_index(stands, struct stand, number - 1).threads++;
        }
    }
    g_array_sort(stands, most_threads_first);
    return stands;
}
