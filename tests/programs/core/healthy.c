/* Healthy programs that use the driver's features, and some that recover from its errors. */
#include "tests/programs/core/support.h"

/* What a program built with per-thread default streams calls. */
extern __typeof__(cuLaunchKernel) cuLaunchKernel_ptsz;
extern __typeof__(cuStreamSynchronize) cuStreamSynchronize_ptsz;

static int read_word(CUdeviceptr address)
{
    int value;
    CHECK(cuCtxSynchronize());
    CHECK(cuMemcpyDtoH(&value, address, sizeof value));
    return value;
}

static void set_true(void *flag)
{
    *(bool *)flag = true;
}

static int basic(void)
{
    gpu_open();
    CUstream blocking;
    CUevent ready = new_event();
    CHECK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    busy_work(blocking, 20);
    launch(FILL, blocking, gpu.data + 4, 42);
    launch(GATHER, NULL, gpu.data, 1);
    CHECK(cuEventRecord(ready, NULL));
    CHECK(cuStreamWaitEvent(gpu.stream, ready, 0));
    CHECK(cuMemcpyDtoDAsync(gpu.data + 8, gpu.data, 4, gpu.stream));
    healthy_work(gpu.stream, 100);
    bool called = false;
    CHECK(cuLaunchHostFunc(gpu.stream, set_true, &called));
    while (cuStreamQuery(gpu.stream) == CUDA_ERROR_NOT_READY)
        sleep_ms(1);
    expect(called && read_word(gpu.data + 8) == 42, "streams that keep their order");
    finish(100);
    CHECK(cuEventDestroy(ready));
    CHECK(cuStreamDestroy(blocking));
    CHECK(cuMemFree(gpu.data));
    CHECK(cuModuleUnload(gpu.module));
    CHECK(cuDevicePrimaryCtxRelease(gpu.device));
    return 0;
}

static CUdeviceptr map_virtual(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu.device}};
    CUmemGenericAllocationHandle physical;
    CUdeviceptr address;
    size_t size;
    CHECK(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    CHECK(cuMemAddressReserve(&address, size, 0, 0, 0));
    CHECK(cuMemCreate(&physical, size, &properties, 0));
    CHECK(cuMemMap(address, size, 0, physical, 0));
    CHECK(cuMemRelease(physical));
    CHECK(cuMemSetAccess(
        address, size, &(CUmemAccessDesc){properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
        1));
    return address;
}

static int memory(void)
{
    static _Alignas(4096) char page[4096];
    gpu_open();
    CUdeviceptr buffers[6] = {map_virtual()};
    size_t pitch;
    void *pinned;
    CHECK(cuMemAllocPitch(&buffers[1], &pitch, 100, 100, 4));
    CHECK(cuMemAllocManaged(&buffers[2], MIB, CU_MEM_ATTACH_GLOBAL));
    CHECK(cuMemAllocAsync(&buffers[3], MIB, gpu.stream));
    CHECK(cuMemAllocHost(&pinned, MIB));
    CHECK(cuMemHostGetDevicePointer(&buffers[4], pinned, 0));
    CHECK(cuMemHostRegister(page, sizeof page, CU_MEMHOSTREGISTER_DEVICEMAP));
    CHECK(cuMemHostGetDevicePointer(&buffers[5], page, 0));
    for (int i = 0; i < 6; i++) {
        launch(FILL, gpu.stream, buffers[i], 10 + i);
        expect(read_word(buffers[i]) == 10 + i, "memory that keeps a value");
    }
    CHECK(cuMemFreeAsync(buffers[3], gpu.stream));
    CHECK(cuMemFreeHost(pinned));
    CHECK(cuMemHostUnregister(page));
    return finish(0);
}

static int allocator(void)
{
    gpu_open();
    size_t available, total;
    CUdeviceptr cached, wanted;
    CHECK(cuMemGetInfo(&available, &total));
    CHECK(cuMemAlloc(&cached, available / 8 * 5));
    healthy_work(gpu.stream, 10);
    expect(cuMemAlloc(&wanted, available / 2) == CUDA_ERROR_OUT_OF_MEMORY, "a full GPU");
    CHECK(cuMemFree(cached));
    CHECK(cuMemAlloc(&wanted, available / 2));
    launch(FILL, gpu.stream, wanted, 1);
    return finish(10);
}

static int autotuner(void)
{
    gpu_open();
    unsigned block = 4096;
    while (block && cuLaunchKernel(gpu.kernels[FILL], 8, 1, 1, block, 1, 1, 0, gpu.stream,
                                   (void *[]){&gpu.data, &block}, NULL) != CUDA_SUCCESS)
        block /= 2;
    printf("block: %d\n", read_word(gpu.data));
    healthy_work(gpu.stream, 10);
    return finish(10);
}

static void *launch_on(void *stream)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    healthy_work(stream, 200);
    return NULL;
}

static int capture(void)
{
    gpu_open();
    CUstream origin, fresh = new_stream();
    CUevent forked = new_event(), joined = new_event();
    CUgraph graph;
    CUgraphExec exec;
    CHECK(cuStreamCreate(&origin, CU_STREAM_DEFAULT));
    CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    pthread_t other = start_thread(launch_on, fresh);
    healthy_work(origin, 2);
    CHECK(cuEventRecord(forked, origin));
    CHECK(cuStreamWaitEvent(gpu.stream, forked, 0));
    healthy_work(gpu.stream, 2);
    healthy_work(origin, 1);
    CHECK(cuEventRecord(joined, gpu.stream));
    CHECK(cuStreamWaitEvent(origin, joined, 0));
    pthread_join(other, NULL);
    CHECK(cuStreamEndCapture(origin, &graph));
    size_t nodes, edges;
    CHECK(cuGraphGetNodes(graph, NULL, &nodes));
    CHECK(cuGraphGetEdges(graph, NULL, NULL, NULL, &edges));
    expect(nodes == 5 && edges == 4, "the graph as it was captured");
    CHECK(cuGraphInstantiate(&exec, graph, 0));
    for (int i = 0; i < 4; i++)
        CHECK(cuGraphLaunch(exec, origin));
    return finish(200 + 4 * 5);
}

static int graph_update(void)
{
    gpu_open();
    int value = 1;
    CUDA_KERNEL_NODE_PARAMS fill = {
        gpu.kernels[FILL], 1, 1, 1, 32, 1, 1, 0, (void *[]){&gpu.data, &value}, NULL, NULL, NULL};
    CUDA_MEMSET_NODE_PARAMS clear = {.dst = gpu.data, .elementSize = 4, .width = 16, .height = 1};
    CUgraph graph, clone;
    CUgraphNode first, second, cloned;
    CUgraphExec exec;
    CHECK(cuGraphCreate(&graph, 0));
    CHECK(cuGraphAddKernelNode(&second, graph, NULL, 0, &fill));
    CHECK(cuGraphAddMemsetNode(&first, graph, NULL, 0, &clear, gpu.context));
    CHECK(cuGraphAddDependencies(graph, &first, &second, NULL, 1));
    CHECK(cuGraphInstantiate(&exec, graph, 0));
    CHECK(cuGraphLaunch(exec, gpu.stream));
    expect(read_word(gpu.data) == 1, "the graph's first value");

    value = 2;
    CHECK(cuGraphExecKernelNodeSetParams(exec, second, &fill));
    CHECK(cuGraphLaunch(exec, gpu.stream));
    expect(read_word(gpu.data) == 2, "the node's new value");

    value = 3;
    CUgraphExecUpdateResultInfo info;
    CHECK(cuGraphClone(&clone, graph));
    CHECK(cuGraphNodeFindInClone(&cloned, second, clone));
    CHECK(cuGraphKernelNodeSetParams(cloned, &fill));
    CHECK(cuGraphExecUpdate(exec, clone, &info));
    CHECK(cuGraphLaunch(exec, gpu.stream));
    expect(read_word(gpu.data) == 3, "the updated graph's value");
    CHECK(cuGraphExecDestroy(exec));
    CHECK(cuGraphDestroy(graph));
    return finish(0);
}

static void *use_own_stream(void *unused)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    for (int i = 0; i < 25; i++) {
        CHECK(cuLaunchKernel_ptsz(gpu.kernels[COUNT], 1, 1, 1, 32, 1, 1, 0, NULL,
                                  (void *[]){&gpu.counter}, NULL));
        healthy_work(CU_STREAM_PER_THREAD, 1);
    }
    CHECK(cuStreamSynchronize_ptsz(NULL));
    return unused;
}

static int per_thread(void)
{
    gpu_open();
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = start_thread(use_own_stream, NULL);
    healthy_work(CU_STREAM_LEGACY, 10);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return finish(4 * 50 + 10);
}

static int launch_kinds(void)
{
    gpu_open();
    CUfunction count = gpu.kernels[COUNT];
    void *arguments[] = {&gpu.counter};
    size_t size = sizeof gpu.counter;
    void *packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &gpu.counter, CU_LAUNCH_PARAM_BUFFER_SIZE,
                      &size, CU_LAUNCH_PARAM_END};
    CHECK(cuLaunchKernel(count, 4, 1, 1, 32, 1, 1, 0, gpu.stream, NULL, packed));
    CHECK(cuLaunchCooperativeKernel(count, 4, 1, 1, 32, 1, 1, 0, gpu.stream, arguments));
    int clusters;
    CHECK(cuDeviceGetAttribute(&clusters, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, gpu.device));
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                   .value.clusterDim = {2, 1, 1}};
    CUlaunchConfig config = {4, 1, 1, 32, 1, 1, 0, gpu.stream, &attribute, clusters != 0};
    CHECK(cuLaunchKernelEx(&config, count, arguments, NULL));
    attribute = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                    .value.programmaticStreamSerializationAllowed = 1};
    for (int i = 0; i < 10; i++)
        CHECK(cuLaunchKernelEx(&config, count, arguments, NULL));
    return finish(13);
}

static int reset(void)
{
    for (int i = 0; i < 3; i++) {
        gpu_open();
        healthy_work(gpu.stream, 20);
        finish(20);
        healthy_work(gpu.stream, 5);
        CHECK(cuDevicePrimaryCtxReset(gpu.device));
    }
    return 0;
}

static int contexts(void)
{
    CHECK(cuInit(0));
    CUdevice device;
    expect(cuCtxGetDevice(&device) == CUDA_ERROR_INVALID_CONTEXT, "no context yet");
    gpu_open();
    struct gpu primary = gpu;
    for (int i = 0; i < 2; i++) {
        healthy_work(gpu.stream, 10);
        CHECK(cuCtxCreate(&gpu.context, NULL, 0, gpu.device));
        gpu_load();
        healthy_work(gpu.stream, 5);
        finish(5);
        CHECK(cuCtxDestroy(gpu.context));
        gpu = primary;
    }
    return finish(20);
}

static int green(void)
{
    gpu_open();
    CUdevResource whole, part;
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUcontext context;
    CUstream stream;
    CHECK(cuDeviceGetDevResource(gpu.device, &whole, CU_DEV_RESOURCE_TYPE_SM));
    CHECK(cuDevSmResourceSplitByCount(&part, &(unsigned){1}, &whole, NULL, 0, 16));
    CHECK(cuDevResourceGenerateDesc(&description, &part, 1));
    CHECK(cuGreenCtxCreate(&green, description, gpu.device, CU_GREEN_CTX_DEFAULT_STREAM));
    CHECK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    healthy_work(stream, 20);
    healthy_work(gpu.stream, 20);
    CHECK(cuCtxFromGreenCtx(&context, green));
    CHECK(cuCtxPushCurrent(context));
    healthy_work(NULL, 20);
    CHECK(cuStreamSynchronize(NULL));
    CHECK(cuCtxPopCurrent(&context));
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuStreamDestroy(stream));
    CHECK(cuGreenCtxDestroy(green));
    return finish(60);
}

static int exit_running(void)
{
    gpu_open();
    healthy_work(gpu.stream, 10);
    busy_work(gpu.stream, 10000);
    puts("leaving");
    return 0;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"basic", basic},
        {"memory", memory},
        {"allocator", allocator},
        {"autotuner", autotuner},
        {"capture", capture},
        {"graph-update", graph_update},
        {"per-thread", per_thread},
        {"launch-kinds", launch_kinds},
        {"reset", reset},
        {"contexts", contexts},
        {"green", green},
        {"exit-running", exit_running},
        {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
