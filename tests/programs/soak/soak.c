/* soak ROUNDS [fault]: does in each round what a long job does again and again. */
#include <malloc.h>

#include "tests/programs/core/support.h"

static void *launch_from_thread(void *stream)
{
    CHECK(cuCtxSetCurrent(gpu.context));
    healthy_work(stream, 2);
    return NULL;
}

static void replay_graph(CUstream stream)
{
    CUgraph graph;
    CUgraphExec replay;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(launch(FILL, stream, gpu.data, 1));
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiate(&replay, graph, 0));
    CHECK(cuGraphLaunch(replay, stream));
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuGraphExecDestroy(replay));
    CHECK(cuGraphDestroy(graph));
}

/* Like an allocator that is refused, and then asks for less. */
static void allocate_after_refusal(void)
{
    for (int attempt = 0; attempt < 16; attempt++) {
        CUdeviceptr buffer;
        if (cuMemAlloc(&buffer, attempt ? 256 : (size_t)1 << 50) == CUDA_SUCCESS)
            CHECK(cuMemFree(buffer));
    }
}

static void one_round(bool faults)
{
    CHECK(cuDevicePrimaryCtxRetain(&gpu.context, gpu.device));
    CHECK(cuCtxSetCurrent(gpu.context));
    gpu_load();
    CUevent event = new_event();
    healthy_work(gpu.stream, 4);
    pthread_join(start_thread(launch_from_thread, gpu.stream), NULL);
    CHECK(cuEventRecord(event, gpu.stream));
    CHECK(cuEventSynchronize(event));
    CHECK(cuEventDestroy(event));
    replay_graph(gpu.stream);
    allocate_after_refusal();
    if (faults)
        plant_wild_store(gpu.stream);
    CHECK(cuStreamSynchronize(gpu.stream));
    CHECK(cuStreamDestroy(gpu.stream));
    CHECK(cuModuleUnload(gpu.module));
    CHECK(cuDevicePrimaryCtxRelease(gpu.device));
}

int main(int argc, char **argv)
{
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    mallopt(M_ARENA_MAX, 1);
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&gpu.device, 0));
    for (long round = 1; round <= rounds; round++)
        one_round(argc > 2 && round == rounds);
    struct mallinfo2 heap = mallinfo2();
    printf("heap: %zu\n", heap.uordblks + heap.hblkhd);
    return 0;
}
