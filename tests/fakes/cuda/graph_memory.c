/* Nodes that allocate and free. The memory can be used from the one until the other has run. */
#include "tests/fakes/cuda/graph_nodes.h"

static void set_accessible(void *address, bool accessible)
{
    pthread_mutex_lock(&driver_lock);
    struct allocation *allocation = allocation_at((CUdeviceptr)address);
    if (allocation)
        allocation->accessible = accessible;
    pthread_mutex_unlock(&driver_lock);
}

static void run_allocation(void *address)
{
    set_accessible(address, true);
}

static void run_free(void *address)
{
    set_accessible(address, false);
}

CUresult capture_allocation(CUstream stream, size_t size, CUdeviceptr *address)
{
    TRY(allocation_create(MEMORY_DEVICE, size, stream->object.context, address));
    allocation_at(*address)->accessible = false;
    return capture_add(stream,
                       (struct op){.kind = OP_HOST, .host = {run_allocation, (void *)*address}});
}

CUresult capture_free(CUstream stream, CUdeviceptr address)
{
    return capture_add(stream, (struct op){.kind = OP_HOST, .host = {run_free, (void *)address}});
}

bool node_allocates(CUgraphNode node)
{
    return node->op.kind == OP_HOST && node->op.host.fn == run_allocation;
}

bool node_frees(CUgraphNode node)
{
    return node->op.kind == OP_HOST && node->op.host.fn == run_free;
}

API_SINCE(11040, cuGraphMemAllocNodeGetParams, CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *params)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(node, NODE) && node_allocates(node) && params);
    const struct allocation *allocation = allocation_at((CUdeviceptr)node->op.host.userData);
    REQUIRE(allocation);
    *params =
        (CUDA_MEM_ALLOC_NODE_PARAMS){.bytesize = allocation->size, .dptr = allocation->address};
    return CUDA_SUCCESS;
}

API_SINCE(11040, cuGraphMemFreeNodeGetParams, CUgraphNode node, CUdeviceptr *address)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(node, NODE) && node_frees(node) && address);
    *address = (CUdeviceptr)node->op.host.userData;
    return CUDA_SUCCESS;
}
