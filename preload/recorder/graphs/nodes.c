/* Reads what a graph's nodes do back from the driver, however the program built it. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/resources/resources.h"

/* How cuGraphExecNodeSetParams is given a copy. Headers before CUDA 12.2 lack it. */
struct copy_node_params {
    int flags, reserved;
    CUcontext context;
    CUDA_MEMCPY3D copy;
};

static void set_kernel(struct node *node, const CUDA_KERNEL_NODE_PARAMS *p, bool has_library)
{
    /* The driver looks at `kern` only without `func`, and the oldest form ends before it. */
    struct launch launch = {has_library && !p->func ? (uint64_t)p->kern : (uint64_t)p->func,
                            p->kernelParams, p->extra};
    const struct kernel *kernel = kernel_for(launch.function);
    node->args = kernel && kernel->args_size ? malloc(kernel->args_size) : NULL;
    node->op = (struct page_op){
        .kind = OP_KERNEL,
        .subject = kernel ? kernel->id : 0,
        .kernel = {{p->gridDimX, p->gridDimY, p->gridDimZ},
                   {p->blockDimX, p->blockDimY, p->blockDimZ}},
        .shared = p->sharedMemBytes,
        .args_size = node->args ? (uint16_t)kernel->args_size : 0,
    };
    if (node->args)
        arguments_pack(kernel, &launch, node->args, kernel->args_size);
}

static uint64_t copy_address(CUmemorytype type, const void *host, CUdeviceptr device, size_t offset)
{
    return type == CU_MEMORYTYPE_ARRAY  ? 0
           : type == CU_MEMORYTYPE_HOST ? (uint64_t)host + offset
                                        : device + offset;
}

static void set_copy(struct page_op *op, const CUDA_MEMCPY3D *p)
{
    op->copy.destination = copy_address(p->dstMemoryType, p->dstHost, p->dstDevice, p->dstXInBytes);
    op->copy.source = copy_address(p->srcMemoryType, p->srcHost, p->srcDevice, p->srcXInBytes);
    if (op->copy.destination && op->copy.source && p->Height <= 1 && p->Depth <= 1)
        op->copy.size = p->WidthInBytes;
}

static void set_fill(struct page_op *op, const CUDA_MEMSET_NODE_PARAMS *p)
{
    op->copy.destination = p->dst;
    op->copy.size = p->height <= 1 ? p->width * p->elementSize : 0;
}

CUgraph node_params_child(const CUgraphNodeParams *params)
{
    CUgraph child = NULL;
    if (params->type == CU_GRAPH_NODE_TYPE_GRAPH)
        memcpy(&child, &params->kernel, sizeof(void *));
    return child;
}

void node_read_change(struct node *node, uint8_t type, const struct record *record)
{
    const void *params = (const void *)record->args[2];
    bool is_generic = record->entry == API_cuGraphExecNodeSetParams;
    if (is_generic) /* every kind of node has its parameters in the same place */
        params = &((const CUgraphNodeParams *)params)->kernel;
    node->op.kind = OP_COPY;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL)
        set_kernel(node, params, record->entry != API_cuGraphExecKernelNodeSetParams);
    else if (type == CU_GRAPH_NODE_TYPE_MEMCPY)
        set_copy(&node->op, is_generic ? &((const struct copy_node_params *)params)->copy : params);
    else if (type == CU_GRAPH_NODE_TYPE_MEMSET)
        set_fill(&node->op, params);
}

static void read_kernel(struct graph *graph, struct node *node)
{
    CUDA_KERNEL_NODE_PARAMS params = {0};
    DRIVER(cuGraphKernelNodeGetParams_v2, node->handle, &params);
    /* It gives back both, and the one that the program launches has the history. */
    if (kernel_is_known((uint64_t)params.kern))
        params.func = NULL;
    set_kernel(node, &params, true);
    if (!graph->context)
        graph->context = params.ctx;
    graph->spans_contexts |= params.ctx && params.ctx != graph->context;
}

static void read_node(struct graph *graph, struct node *node, uint8_t type)
{
    union {
        CUDA_MEMCPY3D copy;
        CUDA_MEMSET_NODE_PARAMS fill;
        CUDA_MEM_ALLOC_NODE_PARAMS allocation;
        CUdeviceptr freed;
    } p;
    struct page_op *op = &node->op;
    op->kind = OP_COPY;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
        read_kernel(graph, node);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        if (DRIVER(cuGraphMemcpyNodeGetParams, node->handle, &p.copy) == CUDA_SUCCESS)
            set_copy(op, &p.copy);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
        if (DRIVER(cuGraphMemsetNodeGetParams, node->handle, &p.fill) == CUDA_SUCCESS)
            set_fill(op, &p.fill);
    } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
        if (DRIVER(cuGraphMemAllocNodeGetParams, node->handle, &p.allocation) == CUDA_SUCCESS) {
            op->copy.destination = p.allocation.dptr;
            op->copy.size = p.allocation.bytesize;
        }
    } else if (type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
        if (DRIVER(cuGraphMemFreeNodeGetParams, node->handle, &p.freed) == CUDA_SUCCESS)
            op->copy.destination = p.freed;
    }
    op->stack = site_of(node->handle);
}

/* Takes over the reference to the topology. */
static struct graph *allocate(struct topology *topology)
{
    struct graph *graph = topology ? calloc(1, sizeof *graph) : NULL;
    if (graph && (graph->nodes = calloc(topology->count + 1, sizeof *graph->nodes))) {
        graph->topology = topology;
        return graph;
    }
    free(graph);
    topology_release(topology);
    return NULL;
}

struct graph *graph_create(CUgraph from)
{
    CUgraphNode *handles;
    struct graph *graph = allocate(topology_read(from, &handles));
    for (uint32_t v = 0; graph && v < graph->topology->count; v++) {
        uint8_t type = graph->topology->vertices[v].type;
        if (type == VERTEX_END_OF_CHILD)
            continue;
        graph->nodes[v].handle = handles[v];
        read_node(graph, &graph->nodes[v], type);
    }
    free(handles);
    if (graph)
        graph->instantiated = LOAD(page->header.launches);
    return graph;
}

struct graph *graph_copy(const struct graph *graph)
{
    struct graph *copy = allocate(topology_hold(graph->topology));
    if (!copy)
        return NULL;
    copy->stack = graph->stack;
    copy->instantiated = graph->instantiated;
    for (uint32_t v = 0; v < graph->topology->count; v++) {
        struct node *node = &copy->nodes[v];
        *node = graph->nodes[v];
        node->args = node->args ? malloc(node->op.args_size) : NULL;
        if (node->args)
            memcpy(node->args, graph->nodes[v].args, node->op.args_size);
        else
            node->op.args_size = 0;
    }
    return copy;
}

void graph_destroy(struct graph *graph)
{
    if (!graph)
        return;
    for (uint32_t v = 0; v < graph->topology->count; v++)
        free(graph->nodes[v].args);
    topology_release(graph->topology);
    free(graph->nodes);
    free(graph);
}
