// Graphs that fault at a chosen node, and healthy programs that use every way to change a graph.
#include "kernels/common.cuh"

#include <atomic>
#include <unistd.h>

constexpr int NODES = 40;

// The result shows each node's value, and the order in which the nodes ran.
__global__ void fold(unsigned *state, unsigned value)
{
    *state = *state * 31 + value;
}

__global__ void gather(float *data, const long *index)
{
    data[thread_index()] = data[*index];
}

// A fold that takes long enough for another launch to overtake it.
__global__ void slow_fold(unsigned *state, unsigned value)
{
    unsigned before = *state;
    for (unsigned long long start = now(); now() - start < SECOND / 50;) {
    }
    *state = before * 31 + value;
}

__global__ void chained_fold(unsigned *state, unsigned value)
{
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
#endif
    *state = *state * 31 + value;
}

__global__ void raise_signal(volatile Signal *signal)
{
    signal->raised = 1;
}

template <typename Work> static cudaGraph_t capture(cudaStream_t stream, Work work)
{
    cudaGraph_t graph;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    MUST(cudaStreamEndCapture(stream, &graph));
    return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0)
{
    cudaGraphExec_t exec;
    MUST(cudaGraphInstantiate(&exec, graph, flags));
    return exec;
}

static std::vector<cudaGraphNode_t> nodes_of(cudaGraph_t graph)
{
    size_t count = 0;
    MUST(cudaGraphGetNodes(graph, nullptr, &count));
    std::vector<cudaGraphNode_t> nodes(count);
    MUST(cudaGraphGetNodes(graph, nodes.data(), &count));
    return nodes;
}

static void follow(cudaStream_t later, cudaStream_t earlier)
{
    cudaEvent_t event;
    MUST(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    MUST(cudaEventRecord(event, earlier));
    MUST(cudaStreamWaitEvent(later, event));
}

static int position_of(cudaGraphNode_t node, cudaGraph_t graph)
{
    std::vector<cudaGraphNode_t> nodes = nodes_of(graph);
    for (size_t i = 0; i < nodes.size(); i++)
        if (nodes[i] == node)
            return static_cast<int>(i);
    return node ? -2 : -1;
}

struct Folding {
    unsigned *state = device_zeros<unsigned>(COUNT);
    cudaStream_t stream = new_stream();

    void folds(unsigned first, int count = NODES)
    {
        for (int i = 0; i < count; i++)
            fold<<<1, 1, 0, stream>>>(state, first + i);
    }

    cudaGraph_t chain(unsigned first, int count = NODES)
    {
        return capture(stream, [&] { folds(first, count); });
    }

    void set(cudaGraphExec_t exec, cudaGraphNode_t node, unsigned value)
    {
        void *arguments[] = {&state, &value};
        cudaKernelNodeParams params = {reinterpret_cast<void *>(fold), 1, 1, 0, arguments, nullptr};
        printf("set: %d\n", cudaGraphExecKernelNodeSetParams(exec, node, &params));
    }

    void print(const char *step)
    {
        unsigned values[3];
        MUST(cudaDeviceSynchronize());
        MUST(cudaMemcpy(values, state, sizeof values, cudaMemcpyDeviceToHost));
        printf("%s: %08x %08x %08x\n", step, values[0], values[1], values[2]);
    }

    void replay(cudaGraphExec_t exec, const char *step)
    {
        MUST(cudaGraphLaunch(exec, stream));
        print(step);
    }
};

static void update(cudaGraphExec_t exec, cudaGraph_t graph)
{
    cudaGraphExecUpdateResultInfo info = {};
    int status = cudaGraphExecUpdate(exec, graph, &info);
    printf("update: %d, result %d, nodes %d and %d of %zu\n", status, info.result,
           position_of(info.errorNode, graph), position_of(info.errorFromNode, graph),
           nodes_of(graph).size());
    cudaGetLastError();
}

static int updates(char **)
{
    Folding f;
    cudaGraph_t graph = f.chain(0);
    cudaGraphExec_t exec = instantiate(graph);
    std::vector<cudaGraphNode_t> nodes = nodes_of(graph);
    f.replay(exec, "as captured");
    MUST(cudaGraphNodeSetEnabled(exec, nodes[6], 0));
    update(exec, f.chain(100));
    f.replay(exec, "updated, one node off");
    f.set(exec, nodes[20], 7);
    MUST(cudaGraphNodeSetEnabled(exec, nodes[6], 1));
    f.replay(exec, "set after an update");
    update(exec, f.chain(200, NODES + 1));
    update(exec, capture(f.stream, [&] {
               f.folds(300, 9);
               MUST(cudaMemsetAsync(f.state, 0, 4, f.stream));
               f.folds(300, NODES - 10);
           }));
    f.set(exec, nodes_of(f.chain(0))[3], 9);
    cudaGetLastError();
    f.replay(exec, "after refusals");
    for (unsigned round = 0; round < 50; round++) {
        cudaGraphExecUpdateResultInfo info;
        cudaGraph_t next = f.chain(round);
        MUST(cudaGraphExecUpdate(exec, next, &info));
        MUST(cudaGraphDestroy(next));
        MUST(cudaGraphLaunch(exec, f.stream));
    }
    f.print("updated for each launch");
    printf("nodes: %zu\n", nodes_of(graph).size());
    return 0;
}

static void count_call(void *calls)
{
    ++*static_cast<int *>(calls);
}

static int setters(char **)
{
    Folding f;
    int calls[2] = {};
    cudaEvent_t events[2];
    for (cudaEvent_t &event : events)
        MUST(cudaEventCreate(&event));
    cudaGraph_t graph = capture(f.stream, [&] {
        MUST(cudaMemsetAsync(f.state + 1, 1, 4, f.stream));
        MUST(cudaMemcpyAsync(f.state + 2, f.state, 4, cudaMemcpyDeviceToDevice, f.stream));
        MUST(cudaLaunchHostFunc(f.stream, count_call, &calls[0]));
        MUST(cudaEventRecordWithFlags(events[0], f.stream, cudaEventRecordExternal));
        f.folds(0);
    });
    std::vector<cudaGraphNode_t> nodes = nodes_of(graph);
    cudaGraphExec_t exec = instantiate(graph);
    f.replay(exec, "as captured");
    cudaMemsetParams fill = {f.state + 1, 0, 0x22, 1, 4, 1};
    cudaHostNodeParams host = {count_call, &calls[1]};
    MUST(cudaGraphExecMemsetNodeSetParams(exec, nodes[0], &fill));
    MUST(cudaGraphExecMemcpyNodeSetParams1D(exec, nodes[1], f.state + 2, f.state + 1, 4,
                                            cudaMemcpyDeviceToDevice));
    MUST(cudaGraphExecHostNodeSetParams(exec, nodes[2], &host));
    MUST(cudaGraphExecEventRecordNodeSetEvent(exec, nodes[3], events[1]));
    unsigned value = 5;
    void *arguments[] = {&f.state, &value};
    cudaGraphNodeParams any = {};
    any.type = cudaGraphNodeTypeKernel;
    any.kernel.func = reinterpret_cast<void *>(fold);
    any.kernel.gridDim = any.kernel.blockDim = dim3(1);
    any.kernel.kernelParams = arguments;
    MUST(cudaGraphExecNodeSetParams(exec, nodes[30], &any));
    MUST(cudaGraphUpload(exec, f.stream));
    f.replay(exec, "set");
    float elapsed;
    printf("calls: %d %d; events: %d\n", calls[0], calls[1],
           cudaEventElapsedTime(&elapsed, events[0], events[1]));
    return 0;
}

// As XLA builds its command buffers.
static int children(char **)
{
    Folding f;
    cudaGraph_t graph, inner;
    cudaGraphNode_t added[4];
    const int sizes[] = {3, NODES, 2, 12};
    MUST(cudaGraphCreate(&graph, 0));
    for (int i = 0; i < 4; i++)
        MUST(cudaGraphAddChildGraphNode(&added[i], graph, i ? &added[i - 1] : nullptr, i ? 1 : 0,
                                        f.chain(i, sizes[i])));
    cudaGraphExec_t exec = instantiate(graph);
    f.replay(exec, "as built");
    for (int i = 0; i < 4; i++) {
        MUST(cudaGraphExecChildGraphNodeSetParams(exec, added[i], f.chain(50 + i, sizes[i])));
        f.replay(exec, "a child set");
    }
    MUST(cudaGraphChildGraphNodeGetGraph(added[1], &inner));
    f.set(exec, nodes_of(inner)[17], 3);
    printf("another size: %d\n", cudaGraphExecChildGraphNodeSetParams(exec, added[0], f.chain(0)));
    cudaGetLastError();
    f.replay(exec, "a child's node set");
    printf("nodes: %zu %zu\n", nodes_of(graph).size(), nodes_of(inner).size());
    return 0;
}

// Only the graph itself orders these launches, also when it is updated between them.
static int streams(char **)
{
    Folding f;
    cudaStream_t all[] = {new_stream(), new_stream(), new_stream()};
    auto slow = [&](unsigned first) {
        return capture(f.stream, [&] {
            slow_fold<<<1, 1, 0, f.stream>>>(f.state, first);
            f.folds(first);
        });
    };
    cudaGraphExec_t exec = instantiate(slow(0));
    std::vector<cudaGraph_t> versions;
    for (unsigned i = 0; i < 6; i++)
        versions.push_back(slow(i));
    cudaGraphExecUpdateResultInfo info;
    for (int i = 0; i < 6; i++) {
        MUST(cudaGraphExecUpdate(exec, versions[i], &info));
        MUST(cudaGraphLaunch(exec, all[i % 3]));
    }
    f.print("updated between streams");
    // So many updates make cutrace go back to the program's own graph, while a launch runs.
    for (int i = 0; i < 26; i++)
        MUST(cudaGraphExecUpdate(exec, versions[i % 6], &info));
    MUST(cudaGraphLaunch(exec, all[0]));
    for (int i = 0; i < 4; i++)
        MUST(cudaGraphExecUpdate(exec, versions[i], &info));
    MUST(cudaGraphLaunch(exec, all[1]));
    f.print("updated often");
    exec = instantiate(f.chain(0));
    for (int i = 0; i < 2000; i++)
        MUST(cudaGraphLaunch(exec, all[i / 100 % 3]));
    f.print("a tight loop");
    return 0;
}

static int flags(char **)
{
    Folding f;
    for (unsigned long long wanted :
         {cudaGraphInstantiateFlagAutoFreeOnLaunch, cudaGraphInstantiateFlagUpload,
          cudaGraphInstantiateFlagDeviceLaunch, cudaGraphInstantiateFlagUseNodePriority}) {
        cudaGraphInstantiateParams params = {};
        params.flags = wanted;
        params.uploadStream = f.stream;
        cudaGraphExec_t exec;
        unsigned long long given;
        MUST(cudaGraphInstantiateWithParams(&exec, f.chain(0), &params));
        MUST(cudaGraphExecGetFlags(exec, &given));
        printf("flags: %llu\n", given);
        f.replay(exec, "launched");
        MUST(cudaGraphExecDestroy(exec));
    }
    return 0;
}

static int user_objects(char **)
{
    static std::atomic<int> destroyed;
    auto wait_and_print = [](const char *step, int expected) {
        for (int i = 0; i < (expected ? 2000 : 50) && destroyed < 1; i++)
            usleep(1000);
        printf("%s: %d\n", step, destroyed.load());
    };
    Folding f;
    for (bool releases : {false, true}) {
        cudaGraph_t graph = f.chain(0);
        cudaUserObject_t object;
        destroyed = 0;
        MUST(cudaUserObjectCreate(
            &object, nullptr, [](void *) { destroyed++; }, 1, cudaUserObjectNoDestructorSync));
        MUST(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
        cudaGraphExec_t exec = instantiate(graph);
        MUST(releases ? cudaGraphReleaseUserObject(graph, object, 1) : cudaGraphDestroy(graph));
        f.replay(exec, "launched");
        wait_and_print("held by the executable graph", 0);
        MUST(cudaGraphExecDestroy(exec));
        wait_and_print("held by nothing", 1);
    }
    return 0;
}

template <typename... Parameters, typename... Arguments>
static void launch_overlapping(void (*kernel)(Parameters...), cudaStream_t stream,
                               Arguments... arguments)
{
    cudaLaunchAttribute overlap = {};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 1, 0, stream, &overlap, 1};
    MUST(cudaLaunchKernelEx(&config, kernel, arguments...));
}

static int programmatic(char **)
{
    if (compute_capability() < 90)
        return EXIT_SKIP;
    Folding f;
    cudaGraphExec_t exec = instantiate(capture(f.stream, [&] {
        for (unsigned i = 0; i < NODES; i++)
            launch_overlapping(chained_fold, f.stream, f.state, i);
    }));
    for (int i = 0; i < 3; i++)
        f.replay(exec, "launched");
    return 0;
}

// A node waits for a kernel that is launched later, behind work on that many other streams.
// A graph whose kernels were warmed up is marked however many streams there are.
static int waits(char **arguments)
{
    Folding f;
    volatile Signal *signal = mapped_page<Signal>();
    std::vector<cudaStream_t> others(number(arguments[0], 1, 64));
    for (cudaStream_t &stream : others)
        stream = new_stream();
    load(fold, raise_signal, await);
    if (choice(arguments[1], {"cold", "warm"})) {
        await<<<1, 1, 0, f.stream>>>(0, mapped_page<Signal>());
        f.folds(0, 1);
        MUST(cudaDeviceSynchronize());
    }
    cudaGraphExec_t exec = instantiate(capture(f.stream, [&] {
        await<<<1, 1, 0, f.stream>>>(PATIENCE, signal);
        f.folds(0);
    }));
    MUST(cudaGraphLaunch(exec, f.stream));
    for (size_t i = 1; i < others.size(); i++)
        fold<<<1, 1, 0, others[i]>>>(f.state + 8 + i, 1);
    raise_signal<<<1, 1, 0, others[0]>>>(signal);
    f.print("launched");
    printf("timed out: %d\n", signal->timed_out);
    return 0;
}

// One branch waits for the last node of another.
static int branches(char **arguments)
{
    Folding f;
    volatile Signal *signal = mapped_page<Signal>();
    std::vector<cudaStream_t> sides(number(arguments[0], 1, 8));
    for (cudaStream_t &stream : sides)
        stream = new_stream();
    cudaGraphExec_t exec = instantiate(capture(f.stream, [&] {
        f.folds(0, 10);
        for (cudaStream_t side : sides)
            follow(side, f.stream);
        await<<<1, 1, 0, f.stream>>>(PATIENCE, signal);
        f.folds(0, 20);
        for (size_t i = 0; i < sides.size(); i++)
            for (unsigned j = 0; j < 20; j++)
                fold<<<1, 1, 0, sides[i]>>>(f.state + 1 + i, j);
        raise_signal<<<1, 1, 0, sides.back()>>>(signal);
        for (cudaStream_t side : sides)
            follow(f.stream, side);
        f.folds(0, 10);
    }));
    f.replay(exec, "launched");
    printf("timed out: %d\n", signal->timed_out);
    return 0;
}

// The fourth replay faults at the chosen node, which looks just like the others.
static int fault(char **arguments)
{
    int shape = choice(arguments[0], {"chain", "forked", "child", "updated", "overlapping"});
    int count = number(arguments[1], 2, 5000), position = number(arguments[2], 1, count);
    if (shape == 4 && compute_capability() < 90)
        return EXIT_SKIP;
    float *data = device_zeros<float>(COUNT);
    long *indexes = device_zeros<long>(count + 1);
    cudaStream_t stream = new_stream(), side = new_stream();
    auto make = [&](long *first) {
        cudaGraph_t graph = capture(stream, [&] {
            follow(side, stream);
            for (int i = 0; i < count; i++) {
                cudaStream_t on = shape == 1 && i >= count / 2 ? side : stream;
                if (shape == 4)
                    launch_overlapping(gather, on, data, first + i); // line: overlap
                else
                    gather<<<BLOCKS, THREADS, 0, on>>>(data, first + i); // line: gather
            }
            follow(stream, side);
        });
        cudaGraph_t parent;
        cudaGraphNode_t node;
        MUST(cudaGraphCreate(&parent, 0));
        MUST(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, graph));
        return shape == 2 ? parent : graph;
    };
    cudaGraphExec_t exec = instantiate(make(shape == 3 ? device_zeros<long>(count) : indexes));
    if (shape == 3)
        update(exec, make(indexes));
    for (int i = 0; i < 3; i++)
        MUST(cudaGraphLaunch(exec, stream));
    MUST(cudaMemcpyAsync(indexes + position - 1, &WILD, sizeof WILD, cudaMemcpyDefault, stream));
    printf("planted: node %d\n", position);
    CARELESS(cudaGraphLaunch, exec, stream); // line: replay
    CARELESS(cudaStreamSynchronize, stream);
    return saw_error;
}

__global__ void fill_indexes(long *indexes, long value)
{
    indexes[thread_index()] = value;
}

// The free does not wait for the side branch, so the next allocation takes the memory from it.
static int early_free(char **arguments)
{
    bool ordered = choice(arguments[0], {"unordered", "ordered"});
    Folding f;
    float *data = device_zeros<float>(COUNT);
    cudaStream_t side = new_stream();
    cudaGraphExec_t exec = instantiate(capture(f.stream, [&] {
        long *indexes, *limits;
        MUST(cudaMallocAsync(&indexes, 4 << 20, f.stream)); // line: allocate
        fill_indexes<<<BLOCKS, THREADS, 0, f.stream>>>(indexes, 0);
        follow(side, f.stream);
        slow_fold<<<1, 1, 0, side>>>(f.state, 1);
        gather<<<BLOCKS, THREADS, 0, side>>>(data, indexes); // line: use
        if (ordered)
            follow(f.stream, side);
        MUST(cudaFreeAsync(indexes, f.stream)); // line: free
        MUST(cudaMallocAsync(&limits, 4 << 20, f.stream));
        fill_indexes<<<BLOCKS, THREADS, 0, f.stream>>>(limits, WILD);
        MUST(cudaFreeAsync(limits, f.stream));
        follow(f.stream, side);
    }));
    for (int i = 0; i < 4 && !saw_error; i++) {
        CARELESS(cudaGraphLaunch, exec, f.stream);
        CARELESS(cudaStreamSynchronize, f.stream);
    }
    return saw_error;
}

// The host writes the next step's index before the copy of this step's has run.
static int pinned_reuse(char **)
{
    Folding f;
    float *data = device_zeros<float>(COUNT);
    long *index = device_zeros<long>(1), *staging;
    MUST(cudaMallocHost(&staging, sizeof *staging));
    load(slow_fold, gather, fold);
    for (long value : {0L, WILD}) {
        slow_fold<<<1, 1, 0, f.stream>>>(f.state, 1);
        *staging = value;
        cudaMemcpyAsync(index, staging, sizeof value, cudaMemcpyDefault, f.stream); // line: stage
        if (value == 0)
            gather<<<BLOCKS, THREADS, 0, f.stream>>>(data, index);
        f.folds(0, 2);
    }
    CARELESS(cudaStreamSynchronize, f.stream);
    return saw_error;
}

int main(int argc, char **argv)
{
    const Scenario scenarios[] = {
        {"updates", "", 0, updates},
        {"setters", "", 0, setters},
        {"children", "", 0, children},
        {"streams", "", 0, streams},
        {"flags", "", 0, flags},
        {"user-objects", "", 0, user_objects},
        {"programmatic", "", 0, programmatic},
        {"waits", "STREAMS cold|warm", 2, waits},
        {"branches", "SIDES", 1, branches},
        {"fault", "chain|forked|child|updated|overlapping NODES POSITION", 3, fault},
        {"early-free", "unordered|ordered", 1, early_free},
        {"pinned-reuse", "", 0, pinned_reuse},
    };
    return run_scenario(scenarios, argc, argv);
}
