/* Graphs that fault at a chosen node, and healthy programs that change their graphs. */
#include "tests/programs/core/support.h"

#define NODES 40
#define NODES_MAX 6000
#define PATIENCE_NS 2000000000L

static int number(int index, const char *fallback)
{
    return (int)strtol(option(index, fallback), NULL, 10);
}

static bool chosen(const char *name)
{
    return strcmp(option(0, ""), name) == 0;
}

static CUgraph new_graph(void)
{
    CUgraph graph;
    CHECK(cuGraphCreate(&graph, 0));
    return graph;
}

static CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec exec;
    CHECK(cuGraphInstantiate(&exec, graph, 0));
    return exec;
}

static CUgraphNode node_at(CUgraph graph, size_t position)
{
    static CUgraphNode nodes[NODES_MAX];
    size_t count = NODES_MAX;
    CHECK(cuGraphGetNodes(graph, nodes, &count));
    expect(position < count, "the graph has that node");
    return nodes[position];
}

#define KERNEL(kernel, data, value)                                                                \
    (&(CUDA_KERNEL_NODE_PARAMS){gpu.kernels[kernel], 1, 1, 1, 1, 1, 1,                             \
                                .kernelParams = (void *[]){&(CUdeviceptr){data}, &(long){value}}})

static CUgraphNode add(CUgraph graph, CUgraphNode after, const CUDA_KERNEL_NODE_PARAMS *params)
{
    CUgraphNode node;
    CHECK(cuGraphAddKernelNode(&node, graph, &after, after != NULL, params));
    return node;
}

static CUgraphNode add_child(CUgraph graph, CUgraphNode after, CUgraph child)
{
    CUgraphNode node;
    CHECK(cuGraphAddChildGraphNode(&node, graph, &after, after != NULL, child));
    return node;
}

static CUresult update(CUgraphExec exec, CUgraph graph)
{
    CUgraphExecUpdateResultInfo info;
    return cuGraphExecUpdate(exec, graph, &info);
}

/* Node i reads data[indexes[i]], so nothing but the marks tells the nodes apart. */
static CUgraphNode add_lookups(CUgraph graph, CUgraphNode after, CUdeviceptr indexes, int count)
{
    for (int i = 0; i < count; i++)
        after = add(graph, after, KERNEL(LOOKUP, gpu.data, (long)(indexes + i * sizeof(long))));
    return after;
}

static void add_overlapping_lookups(CUgraph graph, CUdeviceptr indexes, int count)
{
#if CUDA_VERSION >= 12030
    CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                            .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    CUgraphNode last = NULL;
    for (int i = 0; i < count; i++) {
        CUgraphNode node = add_lookups(graph, NULL, indexes + i * sizeof(long), 1);
        if (last)
            CHECK(cuGraphAddDependencies_v2(graph, &last, &node, &edge, 1));
        last = node;
    }
#else
    add_lookups(graph, NULL, indexes, count);
#endif
}

static CUgraph lookups(CUdeviceptr indexes, int count)
{
    CUgraph graph = new_graph();
    add_lookups(graph, NULL, indexes, count);
    return graph;
}

static int replay_to_fault(CUgraphExec exec, CUdeviceptr indexes, int position, int good_replays)
{
    for (int i = 0; i < good_replays; i++)
        CHECK(cuGraphLaunch(exec, gpu.stream));
    CHECK(cuStreamSynchronize(gpu.stream));
    CHECK(cuMemcpyHtoD(indexes + (position - 1) * sizeof(long), &(long){WILD_INDEX}, sizeof(long)));
    CHECK(cuCtxSynchronize());
    NOTE(cuGraphLaunch(exec, gpu.stream));
    return NOTE(cuStreamSynchronize(gpu.stream)) != CUDA_SUCCESS;
}

/* fault WAY NODES POSITION */
static int fault(void)
{
    gpu_open();
    int count = number(1, "40"), half = count / 2;
    CUdeviceptr indexes = new_buffer(count * sizeof(long)), others = new_buffer(MIB);
    CUdeviceptr second = indexes + half * sizeof(long);
    CUgraph graph = new_graph();
    CUgraphExec exec;
    if (chosen("forked")) {
        add_lookups(graph, NULL, indexes, half);
        add_lookups(graph, NULL, second, count - half);
        exec = instantiate(graph);
    } else if (chosen("overlapping")) {
        add_overlapping_lookups(graph, indexes, count);
        exec = instantiate(graph);
    } else if (chosen("child")) {
        add_child(graph, add_lookups(graph, NULL, indexes, half), lookups(second, count - half));
        exec = instantiate(graph);
    } else if (chosen("child-set")) {
        CUgraphNode last = add_lookups(graph, NULL, indexes, half);
        last = add_child(graph, last, lookups(others, count - half));
        exec = instantiate(graph);
        CHECK(cuGraphExecChildGraphNodeSetParams(exec, last, lookups(second, count - half)));
    } else if (chosen("updated")) {
        exec = instantiate(graph = lookups(others, count));
        CHECK(cuGraphDestroy(graph));
        CHECK(update(exec, lookups(indexes, count)));
    } else if (chosen("nodes-set")) {
        exec = instantiate(graph = lookups(others, count));
        for (int i = 0; i < count; i++)
            CHECK(cuGraphExecKernelNodeSetParams(
                exec, node_at(graph, i),
                KERNEL(LOOKUP, gpu.data, (long)(indexes + i * sizeof(long)))));
    } else {
        exec = instantiate(lookups(indexes, count));
    }
    return replay_to_fault(exec, indexes, number(2, "20"), 2);
}

/* Only one node can assert, and its arguments are as unremarkable as the others'. */
static int asserts(void)
{
    gpu_open();
    CUdeviceptr indexes = new_buffer(MIB);
    CUgraph graph = new_graph();
    CUgraphNode last = add_lookups(graph, NULL, indexes, 24);
    add_lookups(graph, add(graph, last, KERNEL(CHECK_INDEX, gpu.data, WILD_INDEX)), indexes, 15);
    NOTE(cuGraphLaunch(instantiate(graph), gpu.stream));
    return NOTE(cuStreamSynchronize(gpu.stream)) != CUDA_SUCCESS;
}

/* crowd first|warmed-up|second|busy: a fault in a program with more streams than connections. */
static int crowd(void)
{
    gpu_open();
    CUdeviceptr indexes = new_buffer(MIB);
    CUstream others[12];
    for (size_t i = 0; i < sizeof others / sizeof(CUstream); i++)
        others[i] = new_stream();
    if (chosen("warmed-up"))
        CHECK(launch(LOOKUP, others[0], gpu.data, (long)indexes));
    CUgraphExec exec = instantiate(lookups(indexes, NODES));
    if (chosen("second") || chosen("busy"))
        CHECK(cuGraphLaunch(exec, gpu.stream));
    for (size_t i = 0; chosen("busy") && i < sizeof others / sizeof(CUstream); i++)
        healthy_work(others[i], 1);
    return replay_to_fault(exec, indexes, 23, 0);
}

static unsigned next_random(unsigned *seed, unsigned limit)
{
    *seed = *seed * 1103515245 + 12345;
    return (*seed >> 16) % limit;
}

/* random SEED: forks, joins, edges that skip ahead, and child graphs. Prints the faulty node. */
static int random_graph(void)
{
    gpu_open();
    unsigned seed = (unsigned)number(0, "1");
    CUdeviceptr indexes = new_buffer(MIB);
    CUgraph graph = new_graph();
    CUgraphNode tails[4] = {0}, first = NULL;
    int count = 0;
    for (unsigned step = 0, width = 1; step < 30; step++) {
        unsigned action = next_random(&seed, 8), branch = next_random(&seed, width);
        int length = 1 + (int)next_random(&seed, 10);
        CUdeviceptr next = indexes + count * sizeof(long);
        if (action == 0 && width < 4) {
            tails[width++] = tails[branch];
            continue;
        }
        tails[branch] = action == 1 ? add_child(graph, tails[branch], lookups(next, length))
                                    : add_lookups(graph, tails[branch], next, length);
        count += length;
        /* An edge that is already there is refused, which does no harm. */
        CUgraphNode from = action == 2                        ? first
                           : action < 5 && branch + 1 < width ? tails[--width]
                                                              : 0;
        if (from)
            cuGraphAddDependencies(graph, &from, &tails[branch], NULL, 1);
        first = first ? first : tails[branch];
    }
    int position = 1 + (int)next_random(&seed, (unsigned)count);
    printf("planted: node %d\n", position);
    return replay_to_fault(instantiate(graph), indexes, position, 1);
}

/* The node that faults was given a freed buffer by an update of its child graph. */
static int child_freed(void)
{
    gpu_open();
    CUdeviceptr buffer = new_buffer(64 * MIB);
    CUgraph graph = new_graph(), before = new_graph(), after = new_graph();
    add(before, NULL, KERNEL(SCATTER, gpu.data, 1));
    add(after, NULL, KERNEL(SCATTER, buffer, 1));
    CUgraphNode child = add_child(graph, add_lookups(graph, NULL, new_buffer(MIB), 17), before);
    add_lookups(graph, child, new_buffer(MIB), 17);
    CUgraphExec exec = instantiate(graph);
    CHECK(cuGraphExecChildGraphNodeSetParams(exec, child, after));
    CHECK(cuMemFree(buffer));
    NOTE(cuGraphLaunch(exec, gpu.stream));
    return NOTE(cuStreamSynchronize(gpu.stream)) != CUDA_SUCCESS;
}

/* Node i sets data[i] to `value`. */
static CUgraph fills(int value, int count)
{
    CUgraph graph = new_graph();
    CUgraphNode last = NULL;
    for (int i = 0; i < count; i++)
        last = add(graph, last, KERNEL(FILL, gpu.data + i * sizeof(int), value));
    return graph;
}

static void replay_and_print(CUgraphExec exec, const char *step)
{
    int values[NODES + 2];
    CHECK(cuGraphLaunch(exec, gpu.stream));
    CHECK(cuCtxSynchronize());
    CHECK(cuMemcpyDtoH(values, gpu.data, sizeof values));
    printf("%s:", step);
    for (int i = 0; i < NODES + 2; i++)
        printf(" %d", values[i]);
    puts("");
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

/* Prints what each kind of change does. */
static int changes(void)
{
    gpu_open();
    CUgraph graph = fills(1, NODES);
    CUgraphExec exec = instantiate(graph);
    replay_and_print(exec, "as built");
    CHECK(cuGraphNodeSetEnabled(exec, node_at(graph, 6), 0));
    CHECK(update(exec, fills(2, NODES)));
    CHECK(cuGraphExecKernelNodeSetParams(exec, node_at(graph, 13), KERNEL(FILL, gpu.data + 52, 3)));
    replay_and_print(exec, "updated");
    printf("another size: %d\n", update(exec, fills(4, NODES + 1)));
    for (int round = 0; round < 50; round++) {
        CHECK(update(exec, fills(round, NODES)));
        replay_and_print(exec, "updated again");
    }

    int calls[2] = {0};
    CUdeviceptr spare = gpu.data + NODES * sizeof(int);
    CUgraphNode fill, copy, host, large, small;
    CUDA_MEMSET_NODE_PARAMS set = {spare, 0, 5, sizeof(int), 1, 1};
    CUDA_MEMCPY3D move = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = gpu.data,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = spare + sizeof(int),
                          .WidthInBytes = sizeof(int),
                          .Height = 1,
                          .Depth = 1};
    graph = new_graph();
    large = add_child(graph, NULL, fills(6, NODES));
    small = add_child(graph, large, fills(7, 2));
    CHECK(cuGraphAddMemsetNode(&fill, graph, &small, 1, &set, gpu.context));
    CHECK(cuGraphAddMemcpyNode(&copy, graph, &fill, 1, &move, gpu.context));
    CHECK(cuGraphAddHostNode(&host, graph, &copy, 1, &(CUDA_HOST_NODE_PARAMS){count_call, calls}));
    exec = instantiate(graph);
    replay_and_print(exec, "with children");
    set.value = 8;
    move.srcDevice = spare;
    CUgraph inner;
    CHECK(cuGraphChildGraphNodeGetGraph(large, &inner));
    CHECK(cuGraphExecChildGraphNodeSetParams(exec, large, fills(9, NODES)));
    CHECK(cuGraphExecChildGraphNodeSetParams(exec, small, fills(10, 2)));
    CHECK(cuGraphExecKernelNodeSetParams(exec, node_at(inner, 9), KERNEL(FILL, gpu.data + 36, 11)));
    CHECK(cuGraphExecMemsetNodeSetParams(exec, fill, &set, gpu.context));
    CHECK(cuGraphExecMemcpyNodeSetParams(exec, copy, &move, gpu.context));
    CHECK(
        cuGraphExecHostNodeSetParams(exec, host, &(CUDA_HOST_NODE_PARAMS){count_call, calls + 1}));
    CHECK(cuGraphUpload(exec, gpu.stream));
    replay_and_print(exec, "set");
    size_t nodes[2];
    CHECK(cuGraphGetNodes(graph, NULL, &nodes[0]));
    CHECK(cuGraphGetNodes(inner, NULL, &nodes[1]));
    printf("calls: %d %d, nodes: %zu %zu\n", calls[0], calls[1], nodes[0], nodes[1]);
    CHECK(cuGraphExecDestroy(exec));
    CHECK(cuGraphDestroy(graph));
    return 0;
}

static CUgraph wait_then_fill(CUdeviceptr flag, long nanoseconds, int value)
{
    CUgraph graph = new_graph();
    add_child(graph, add(graph, NULL, KERNEL(WAIT_FOR, flag, nanoseconds)), fills(value, NODES));
    return graph;
}

/* streams UPDATES: only the graph itself keeps a quick launch behind a slow one. */
static int streams(void)
{
    gpu_open();
    CUstream other = new_stream();
    CUgraph quick = wait_then_fill(gpu.never, 0, 2);
    CUgraphExec exec = instantiate(wait_then_fill(gpu.never, PATIENCE_NS / 4, 1));
    CHECK(cuGraphLaunch(exec, other));
    for (int i = number(0, "1"); i > 0; i--)
        CHECK(update(exec, quick));
    replay_and_print(exec, "both");
    return 0;
}

/* waits GRAPHS: each waits, on a stream of its own, for a kernel that is launched after them. */
static int waits(void)
{
    gpu_open();
    CUdeviceptr flag = new_buffer(MIB);
    for (int i = number(0, "1"); i > 0; i--)
        CHECK(cuGraphLaunch(instantiate(wait_then_fill(flag, PATIENCE_NS, 1)), new_stream()));
    CHECK(launch(FILL, gpu.stream, flag, 1));
    CHECK(cuCtxSynchronize());
    int gave_up;
    CHECK(cuMemcpyDtoH(&gave_up, flag + sizeof(int), sizeof gave_up));
    printf("gave up: %d\n", gave_up);
    return 0;
}

static void follow(CUstream later, CUstream earlier)
{
    CUevent event = new_event();
    CHECK(cuEventRecord(event, earlier));
    CHECK(cuStreamWaitEvent(later, event, 0));
}

/* early-free unordered|ordered. When the free is ordered, a later node has a wild index. */
static int early_free(void)
{
    gpu_open();
    CUstream side = new_stream();
    CUdeviceptr table;
    CUgraph graph;
    CHECK(cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(cuMemAllocAsync(&table, 4 * MIB, gpu.stream));
    launch(FILL, gpu.stream, table, 1);
    follow(side, gpu.stream);
    healthy_work(side, 3);
    launch(GATHER, side, table, 3);
    if (chosen("ordered"))
        follow(gpu.stream, side);
    CHECK(cuMemFreeAsync(table, gpu.stream));
    follow(gpu.stream, side);
    launch(SCATTER, gpu.stream, gpu.data, chosen("ordered") ? WILD_INDEX : 0);
    CHECK(cuStreamEndCapture(gpu.stream, &graph));
    NOTE(cuGraphLaunch(instantiate(graph), gpu.stream));
    return NOTE(cuStreamSynchronize(gpu.stream)) != CUDA_SUCCESS;
}

/* staging reused|fresh|waited|pageable: the first lookup gets a wild index in every case. */
static int staging(void)
{
    gpu_open();
    static long pageable[2];
    long *values = pageable;
    if (!chosen("pageable"))
        CHECK(cuMemAllocHost((void **)&values, sizeof pageable));
    CUdeviceptr index = new_buffer(MIB);
    values[0] = chosen("reused") ? 0 : WILD_INDEX;
    for (int step = 0; step < 2; step++) {
        long *source = chosen("fresh") ? &values[step] : values;
        busy_work(gpu.stream, 300);
        if (step == 1)
            *source = WILD_INDEX;
        NOTE(cuMemcpyHtoDAsync(index, source, sizeof(long), gpu.stream));
        if (step == 0 && chosen("waited")) {
            CHECK(cuStreamSynchronize(gpu.stream));
            busy_work(gpu.stream, 300);
        }
        launch(LOOKUP, gpu.stream, gpu.data, (long)index);
        if (step == 0)
            planted();
    }
    return NOTE(cuStreamSynchronize(gpu.stream)) != CUDA_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"fault", fault},
        {"random", random_graph},
        {"child-freed", child_freed},
        {"changes", changes},
        {"streams", streams},
        {"waits", waits},
        {"early-free", early_free},
        {"staging", staging},
        {"crowd", crowd},
        {"asserts", asserts},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
