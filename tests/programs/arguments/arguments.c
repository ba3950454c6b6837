/* Gives the driver destroyed handles, and arrays and descriptors that it refuses. */
#include "tests/programs/core/support.h"

static CUstream destroyed_stream(void)
{
    CUstream stream;
    CHECK(cuStreamCreate(&stream, 0)); /* line: stream-made */
    healthy_work(stream, 2);
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuStreamDestroy(stream)); /* line: stream-destroyed */
    return stream;
}

static CUresult use_stream(CUstream stream, const char *how)
{
    CUstreamCaptureStatus status;
    CUgraph graph;
    void *arguments[] = {&gpu.counter};
    CUlaunchConfig config = {1, 1, 1, 1, 1, 1, .hStream = stream};
    if (strcmp(how, "launch") == 0)
        return launch(COUNT, stream, gpu.counter, 0);
    if (strcmp(how, "launch-ex") == 0)
        return cuLaunchKernelEx(&config, gpu.kernels[COUNT], arguments, NULL);
    if (strcmp(how, "getter") == 0)
        return cuStreamIsCapturing(stream, &status);
    if (strcmp(how, "end-capture") == 0)
        return cuStreamEndCapture(stream, &graph);
    if (strcmp(how, "destroy") == 0)
        return cuStreamDestroy(stream);
    return cuStreamSynchronize(stream); /* line: stream-used */
}

static int stale_stream(void)
{
    gpu_open();
    CUstream stream = destroyed_stream();
    puts("using it");
    fflush(stdout);
    return use_stream(stream, option(0, "sync")) != CUDA_SUCCESS;
}

static void *destroy_event(void *event)
{
    CHECK(cuEventDestroy(event)); /* line: event-destroyed */
    return NULL;
}

static int stale_event(void)
{
    gpu_open();
    CUevent start = new_event(), end = new_event();
    CHECK(cuEventRecord(start, NULL));
    CHECK(cuEventRecord(end, NULL));
    CHECK(cuCtxSynchronize());
    pthread_join(start_thread(destroy_event, end), NULL);
    float milliseconds;
    return cuEventElapsedTime(&milliseconds, start, end) != CUDA_SUCCESS;
}

static int stale_context(void)
{
    gpu_open();
    CUcontext context;
    CHECK(cuCtxCreate(&context, NULL, 0, gpu.device));
    CHECK(cuCtxDestroy(context)); /* line: context-destroyed */
    return cuCtxPushCurrent(context) != CUDA_SUCCESS;
}

static void *destroy_context(void *context)
{
    CHECK(cuCtxDestroy(context)); /* line: current-destroyed */
    return NULL;
}

static int stale_current_context(void)
{
    gpu_open();
    CUcontext context;
    CUdeviceptr buffer;
    CHECK(cuCtxCreate(&context, NULL, 0, gpu.device));
    pthread_join(start_thread(destroy_context, context), NULL);
    return cuMemAlloc(&buffer, MIB) != CUDA_SUCCESS;
}

static int freed_twice(void)
{
    gpu_open();
    CUdeviceptr buffer = new_buffer(MIB);
    CHECK(cuMemFree(buffer)); /* line: first-free */
    return cuMemFree(buffer + (*option(0, "") != 0)) != CUDA_SUCCESS;
}

static CUstream kept;

static void destroy_kept(void)
{
    cuStreamDestroy(kept);
}

static int after_reset(void)
{
    gpu_open();
    kept = new_stream();
    healthy_work(kept, 1);
    CHECK(cuCtxSynchronize());
    CHECK(cuDevicePrimaryCtxReset(gpu.device)); /* line: reset */
    if (strcmp(option(0, "use"), "use") == 0)
        return cuStreamSynchronize(kept) != CUDA_SUCCESS;
    return atexit(destroy_kept);
}

/* The new stream has the old one's address, and its call fails for a reason of its own. */
static int reused_address(void)
{
    gpu_open();
    CUstream old = destroyed_stream(), stream = new_stream();
    expect(stream == old, "the address was reused");
    return cuStreamWaitEvent(stream, NULL, 0) != CUDA_SUCCESS;
}

static int destroyed_twice(void)
{
    gpu_open();
    cuStreamDestroy(destroyed_stream());
    healthy_work(NULL, 1);
    return cuCtxSynchronize() != CUDA_SUCCESS;
}

/* More are destroyed than the recorder keeps, and then the newest is used. */
static int many_events(void)
{
    enum { EVENTS = 6000 };
    static CUevent events[EVENTS];
    gpu_open();
    for (int i = 0; i < EVENTS; i++)
        events[i] = new_event();
    for (int i = 0; i < EVENTS; i++)
        CHECK(cuEventDestroy(events[i]));
    return cuEventRecord(events[EVENTS - 1], NULL) != CUDA_SUCCESS;
}

static CUresult use_function(CUfunction function, const char *how)
{
    int value;
    CUgraph graph;
    CUgraphNode node;
    void *arguments[] = {&gpu.counter};
    CUDA_KERNEL_NODE_PARAMS params = {function, 1, 1, 1, 1, 1, 1, 0, arguments, NULL, NULL, NULL};
    if (strcmp(how, "getter") == 0)
        return cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
    if (strcmp(how, "node") == 0) {
        CHECK(cuGraphCreate(&graph, 0));
        return cuGraphAddKernelNode(&node, graph, NULL, 0, &params);
    }
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL);
}

static int stale_module(void)
{
    gpu_open();
    const char *how = option(0, "launch");
    CUmodule module;
    CUfunction function;
    CHECK(cuModuleLoadData(&module, kernels_ptx()));             /* line: module-made */
    CHECK(cuModuleGetFunction(&function, module, "_Z5countPj")); /* line: function-made */
    for (int i = 0; i < 3; i++)
        CHECK(use_function(function, "launch"));
    CHECK(cuCtxSynchronize());
    if (strcmp(how, "reset") == 0) {
        CHECK(cuDevicePrimaryCtxReset(gpu.device)); /* line: module-reset */
        gpu_open();
    } else {
        CHECK(cuModuleUnload(module)); /* line: module-unloaded */
    }
    if (strcmp(how, "find") == 0)
        return cuModuleGetFunction(&function, module, "_Z5countPj") != CUDA_SUCCESS;
    if (strcmp(how, "unload") == 0)
        return cuModuleUnload(module) != CUDA_SUCCESS;
    return use_function(function, how) != CUDA_SUCCESS;
}

static int stale_library(void)
{
    gpu_open();
    const char *how = option(0, "library");
    CUlibrary library;
    CUkernel kernel;
    CUmodule module;
    CUfunction function;
    CHECK(cuLibraryLoadData(&library, kernels_ptx(), NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cuLibraryGetKernel(&kernel, library, "_Z5countPj"));
    CHECK(cuKernelGetFunction(&function, kernel));
    CHECK(cuLibraryGetModule(&module, library));
    CHECK(cuLibraryUnload(library)); /* line: library-unloaded */
    if (strcmp(how, "library") == 0)
        return cuLibraryGetKernel(&kernel, library, "_Z5countPj") != CUDA_SUCCESS;
    return use_function(strcmp(how, "kernel") == 0 ? (CUfunction)kernel : function, "launch") !=
           CUDA_SUCCESS;
}

static int stale_graph(void)
{
    gpu_open();
    const char *how = option(0, "launch");
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec exec;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    healthy_work(stream, 20);
    CHECK(cuStreamEndCapture(stream, &graph));  /* line: graph-made */
    CHECK(cuGraphInstantiate(&exec, graph, 0)); /* line: exec-made */
    CHECK(cuGraphDestroy(graph));               /* line: graph-destroyed */
    CHECK(cuGraphLaunch(exec, stream));
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuGraphExecDestroy(exec)); /* line: exec-destroyed */
    if (strcmp(how, "launch") == 0)
        return cuGraphLaunch(exec, stream) != CUDA_SUCCESS;
    if (strcmp(how, "reused") == 0) {
        CUgraph old = graph;
        CUstreamCaptureStatus status;
        for (int i = 0; i < 4 && (!i || graph != old); i++) {
            CHECK(cuStreamBeginCapture(stream = new_stream(), CU_STREAM_CAPTURE_MODE_RELAXED));
            CHECK(cuStreamGetCaptureInfo(stream, &status, NULL, &graph, NULL, NULL, NULL));
        }
        expect(graph == old, "the address was reused");
        return cuGraphAddEmptyNode(NULL, graph, NULL, 0) != CUDA_SUCCESS;
    }
    return cuGraphInstantiate(&exec, graph, 0) != CUDA_SUCCESS;
}

static int tensor_map(void)
{
    gpu_open();
    CUtensorMap map;
    cuuint64_t sizes[] = {1001, 512}, strides[] = {strtoull(option(0, "2002"), NULL, 10)};
    cuuint32_t box[] = {64, 64}, steps[] = {1, 1};
    return cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, (void *)gpu.data, sizes,
                                  strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                  CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS;
}

static int kernel_node(void)
{
    gpu_open();
    CUgraph graph;
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS params = {gpu.kernels[COUNT],       4,    1,    1,   64, 32, 1, 0,
                                      (void *[]){&gpu.counter}, NULL, NULL, NULL};
    CHECK(cuGraphCreate(&graph, 0));
    return cuGraphAddKernelNode(&node, graph, NULL, 0, &params) != CUDA_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"stream", stale_stream},
        {"event", stale_event},
        {"context", stale_context},
        {"current", stale_current_context},
        {"reset", after_reset},
        {"reused", reused_address},
        {"twice", destroyed_twice},
        {"freed", freed_twice},
        {"many", many_events},
        {"tensor-map", tensor_map},
        {"kernel-node", kernel_node},
        {"module", stale_module},
        {"library", stale_library},
        {"graph", stale_graph},
        {0},
    };
    return run_scenario(argc, argv, scenarios);
}
