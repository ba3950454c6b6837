// Failures whose cause lies somewhere other than the call or kernel that fails.
#include "kernels/common.cuh"

#include <sys/wait.h>
#include <thread>
#include <unistd.h>

// Large enough to have pages of its own, which a free unmaps.
constexpr size_t LARGE = 64 << 20;

struct View {
    int length;
    const float *values;
};

__global__ void accumulate(float *data, const float *values)
{
    data[thread_index()] += values[thread_index()]; // line: fault-direct
}

__global__ void accumulate_view(float *data, View view)
{
    data[thread_index()] += view.values[thread_index() % view.length]; // line: fault-struct
}

__global__ void look_up(float *data, const long *offset)
{
    data[thread_index()] += data[thread_index() + *offset]; // line: fault-data
}

// Keeps more values live than a block of 1024 threads has registers for.
__global__ void register_hungry(volatile float *data)
{
    constexpr int live = 128;
    float values[live];
#pragma unroll
    for (int i = 0; i < live; i++)
        values[i] = data[i];
#pragma unroll
    for (int i = 0; i < live; i++)
        data[i] = values[live - 1 - i];
}

static float *data;
static cudaStream_t stream;

static void start()
{
    MUST(cudaFree(nullptr)); // line: initialise
    data = device_zeros<float>(COUNT);
    stream = new_stream();
    load(add, scale, await, accumulate, accumulate_view, look_up, register_hungry);
    healthy_work(data, stream, 50);
}

static int finish()
{
    healthy_work(data, stream, 50);
    CARELESS(cudaStreamSynchronize, stream);
    return saw_error;
}

static void use(const float *values, bool in_struct)
{
    View view = {COUNT, values};
    if (in_struct)
        accumulate_view<<<BLOCKS, THREADS, 0, stream>>>(data, view); // line: launch-struct
    else
        accumulate<<<BLOCKS, THREADS, 0, stream>>>(data, values); // line: launch-direct
    launched();
}

static int use_after_free(char **arguments)
{
    bool in_struct = choice(arguments[0], {"direct", "struct"});
    float *values;
    start();
    MUST(cudaMalloc(&values, LARGE)); // line: allocate
    use(values, in_struct);
    MUST(cudaStreamSynchronize(stream));
    MUST(cudaFree(values)); // line: free
    healthy_work(data, stream, 50);
    plant_next_launch();
    use(values, in_struct);
    return finish();
}

static int failed_allocation(char **)
{
    float *values = nullptr;
    start();
    cudaMalloc(&values, size_t{1} << 42); // line: allocate-too-much
    cudaGetLastError();
    healthy_work(data, stream, 50);
    plant_next_launch();
    use(values, false);
    return finish();
}

// Captures `middle` between healthy kernels and replays it once, with success.
template <typename Middle> static cudaGraphExec_t capture_around(Middle middle)
{
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    healthy_work(data, stream, 6);
    middle();
    healthy_work(data, stream, 3);
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&replay, graph));
    MUST(cudaGraphLaunch(replay, stream));
    MUST(cudaStreamSynchronize(stream));
    return replay;
}

static int graph_after_free(char **)
{
    float *values;
    start();
    MUST(cudaMalloc(&values, LARGE));
    cudaGraphExec_t replay = capture_around([=] { use(values, false); });
    MUST(cudaFree(values));                    // line: free-captured
    CARELESS(cudaGraphLaunch, replay, stream); // line: replay-freed
    return finish();
}

static int graph_bad_data(char **)
{
    start();
    long *offset = device_zeros<long>(1), wild = WILD;
    cudaGraphExec_t replay = capture_around([=] {
        look_up<<<BLOCKS, THREADS, 0, stream>>>(data, offset); // line: launch-data
        launched();
    });
    MUST(cudaMemcpyAsync(offset, &wild, sizeof wild, cudaMemcpyHostToDevice, stream));
    MUST(cudaStreamSynchronize(stream));
    CARELESS(cudaGraphLaunch, replay, stream); // line: replay-data
    return finish();
}

static int free_overtakes(char **)
{
    float *values;
    cudaMemPool_t pool;
    start();
    volatile Signal *gate = mapped_page<Signal>();
    cudaStream_t other = new_stream();
    MUST(cudaDeviceGetDefaultMemPool(&pool, 0));
    MUST(cudaMallocAsync(&values, LARGE, other));
    MUST(cudaStreamSynchronize(other));
    await<<<1, 1, 0, stream>>>(PATIENCE, gate);
    launched();
    plant_next_launch();
    use(values, false);
    CARELESS(cudaFreeAsync, values, other); // line: free-async
    CARELESS(cudaStreamSynchronize, other);
    CARELESS(cudaMemPoolTrimTo, pool, 0);
    gate->raised = 1;
    return finish();
}

static int rejected(char **arguments)
{
    const struct {
        dim3 grid, block;
        size_t shared;
    } shapes[] = {
        {1, 2048, 0}, {1, 1024, 0}, {1, 32, 1 << 20}, {0, 32, 0}, {dim3(1, 70000), 32, 0}};
    auto shape =
        shapes[choice(arguments[0], {"threads", "registers", "shared", "no-grid", "huge-grid"})];
    start();
    register_hungry<<<shape.grid, shape.block, shape.shared, stream>>>(data); // line: launch-bad
    launched();
    return finish();
}

static int no_context(char **)
{
    start();
    auto allocate = DRIVER(cuMemAlloc);
    std::thread([=] {
        CUdeviceptr block;
        note(allocate(&block, LARGE), "cuMemAlloc"); // line: no-context
    }).join();
    return finish();
}

static int forked(char **)
{
    int status = 0;
    start();
    MUST(cudaStreamSynchronize(stream));
    pid_t child = fork();
    if (child == 0) {
        float *block;
        CARELESS(cudaMalloc, &block, LARGE); // line: in-child
        _exit(saw_error);
    }
    MUST(child < 0 || waitpid(child, &status, 0) != child);
    return finish() || status != 0;
}

static int capture_invalidated(char **)
{
    cudaGraph_t graph;
    start();
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    healthy_work(data, stream, 5);
    std::thread([] {
        float *block;
        CARELESS(cudaMalloc, &block, LARGE); // line: invalidate
    }).join();
    healthy_work(data, stream, 5);
    CARELESS(cudaStreamEndCapture, stream, &graph);
    return saw_error;
}

// Each pass takes a new workspace, and frees only its output.
static int leak(char **)
{
    size_t available = 0, total = 0;
    cudaMemGetInfo(&available, &total);
    while (!saw_error) {
        void *output = nullptr, *workspace = nullptr;
        CARELESS(cudaMalloc, &output, available / 20);
        CARELESS(cudaMalloc, &workspace, available / 50); // line: leak
        cudaFree(output);
    }
    return saw_error;
}

int main(int argc, char **argv)
{
    const Scenario scenarios[] = {
        {"use-after-free", "direct|struct", 1, use_after_free},
        {"failed-allocation", "", 0, failed_allocation},
        {"graph-after-free", "", 0, graph_after_free},
        {"graph-bad-data", "", 0, graph_bad_data},
        {"free-overtakes", "", 0, free_overtakes},
        {"rejected", "threads|registers|shared|no-grid|huge-grid", 1, rejected},
        {"no-context", "", 0, no_context},
        {"leak", "", 0, leak},
        {"forked", "", 0, forked},
        {"capture-invalidated", "", 0, capture_invalidated},
    };
    return run_scenario(scenarios, argc, argv);
}
