// Calls that the runtime or the driver refuses: bad values, descriptors and destroyed handles.
#include "kernels/common.cuh"

#include <cstdint>

// Ends the program at the first error, as a careful one would.
static int result_of(int status)
{
    printf("result: %d\n", status);
    return status != 0;
}

static int set_device(char **arguments)
{
    int result = cudaSetDevice(number(arguments[0], 0, 1000)); // line: set-device
    printf("last error: %d\n", static_cast<int>(cudaGetLastError()));
    return result_of(result);
}

static int copy(char **arguments)
{
    enum { KIND, PITCH };
    int flaw = choice(arguments[0], {"kind", "pitch"});
    float *data = device_zeros<float>(COUNT), host[COUNT];
    auto kind = flaw == KIND ? static_cast<cudaMemcpyKind>(7) : cudaMemcpyDeviceToHost;
    size_t pitch = flaw == PITCH ? 32 : 128;
    return result_of(cudaMemcpy2D(host, pitch, data, 128, 128, 8, kind)); // line: copy
}

static int launch(char **arguments)
{
    enum { BLOCK, GRID, SHARED };
    int flaw = choice(arguments[0], {"block", "grid", "shared"});
    float *data = device_zeros<float>(COUNT);
    int blocks = flaw == GRID ? 0 : BLOCKS, threads = flaw == BLOCK ? 2048 : THREADS;
    add<<<blocks, threads, flaw == SHARED ? 1 << 20 : 0>>>(data, 1); // line: launch
    return result_of(cudaGetLastError());
}

// Makes probes that fail, does its work, and then fails for a reason of its own.
static int fail_elsewhere(char **)
{
    static int not_a_symbol;
    void *address;
    cudaSetDevice(99);
    cudaGetSymbolAddress(&address, not_a_symbol);
    cudaGetLastError();
    float *data = device_zeros<float>(COUNT);
    healthy_work(data, nullptr, 4);
    print_sum(data);
    return 1;
}

// What the driver does with a destroyed handle depends on what its memory holds by then.
static void reuse_heap(const char *state)
{
    [[maybe_unused]] static void *volatile block;
    if (choice(state, {"fresh", "reused"}))
        for (size_t size = 16; size < 8192; size += 16)
            block = memset(malloc(size), 0x5a, size);
}

static int stale_stream(char **arguments)
{
    enum { LAUNCH, SYNC, FREE, QUERY };
    int use = choice(arguments[0], {"launch", "sync", "free", "query"});
    float *data;
    cudaStream_t stream;
    cudaStreamCaptureStatus status;
    MUST(cudaStreamCreate(&stream)); // line: stream-made
    MUST(cudaMallocAsync(&data, COUNT * sizeof(float), stream));
    healthy_work(data, stream, 2);
    MUST(cudaStreamSynchronize(stream));
    MUST(cudaStreamDestroy(stream)); // line: stream-destroyed
    reuse_heap(arguments[1]);
    if (use == LAUNCH)
        add<<<BLOCKS, THREADS, 0, stream>>>(data, 1);
    return result_of(use == LAUNCH ? cudaGetLastError()
                     : use == SYNC ? cudaStreamSynchronize(stream)
                     : use == FREE ? cudaFreeAsync(data, stream)
                                   : cudaStreamIsCapturing(stream, &status));
}

static int stale_event(char **arguments)
{
    cudaEvent_t event;
    MUST(cudaEventCreate(&event));
    MUST(cudaEventDestroy(event)); // line: event-destroyed
    reuse_heap(arguments[0]);
    return result_of(cudaEventRecord(event));
}

static int stale_after_reset(char **)
{
    cudaStream_t stream = new_stream();
    healthy_work(device_zeros<float>(COUNT), stream, 2);
    MUST(cudaDeviceSynchronize());
    MUST(cudaDeviceReset()); // line: reset
    return result_of(cudaStreamSynchronize(stream));
}

// New handles get the addresses of old ones, and none is used after its end.
static int churn(char **)
{
    float *data = device_zeros<float>(COUNT);
    for (int i = 0; i < 2000; i++) {
        cudaStream_t stream = new_stream();
        cudaEvent_t event;
        MUST(cudaEventCreate(&event));
        healthy_work(data, stream, 1);
        MUST(cudaEventRecord(event, stream));
        MUST(cudaEventSynchronize(event));
        MUST(cudaStreamDestroy(stream));
        MUST(cudaEventDestroy(event));
    }
    print_sum(data);
    return 0;
}

static int tensor_map(char **arguments)
{
    enum { NONE, STRIDE, ADDRESS, BOX, SWIZZLE };
    int flaw = choice(arguments[0], {"none", "stride", "address", "box", "swizzle"});
    if (compute_capability() < 90)
        return EXIT_SKIP;
    uint16_t *data = device_zeros<uint16_t>(1024 * 512) + (flaw == ADDRESS);
    CUtensorMap map;
    cuuint64_t sizes[] = {1001, 512}, strides[] = {flaw == STRIDE ? 2002U : 2016U};
    cuuint32_t box[] = {flaw == SWIZZLE ? 128U : 64U, flaw == BOX ? 300U : 64U}, steps[] = {1, 1};
    return result_of(DRIVER(cuTensorMapEncodeTiled)(
        &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, data, sizes, strides, box, steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}

static int driver_copy(char **)
{
    float *data = device_zeros<float>(COUNT), host[COUNT];
    CUDA_MEMCPY2D copy = {};
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = reinterpret_cast<CUdeviceptr>(data);
    copy.srcPitch = 32;
    copy.dstMemoryType = CU_MEMORYTYPE_HOST;
    copy.dstHost = host;
    copy.dstPitch = copy.WidthInBytes = 128;
    copy.Height = 8;
    return result_of(DRIVER(cuMemcpy2D)(&copy));
}

int main(int argc, char **argv)
{
    static const Scenario scenarios[] = {
        {"set-device", "NUMBER", 1, set_device},
        {"copy", "kind|pitch", 1, copy},
        {"launch", "block|grid|shared", 1, launch},
        {"fail-elsewhere", "", 0, fail_elsewhere},
        {"stale-stream", "launch|sync|free|query fresh|reused", 2, stale_stream},
        {"stale-event", "fresh|reused", 1, stale_event},
        {"stale-after-reset", "", 0, stale_after_reset},
        {"churn", "", 0, churn},
        {"tensor-map", "none|stride|address|box|swizzle", 1, tensor_map},
        {"driver-copy", "", 0, driver_copy},
    };
    return run_scenario(scenarios, argc, argv);
}
