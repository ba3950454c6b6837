/* Reads a graph's nodes back from the driver, however the program built it. */
#include <stdlib.h>
#include <string.h>

#include "preload/recorder/graphs/graphs.h"
#include "preload/recorder/resources/resources.h"

#define NODES_MAX 65536
#define DEPTH_MAX 16

CUgraphNode *graph_list_nodes(CUgraph graph, size_t *count)
{
    CUgraphNode *nodes = NULL;
    if (DRIVER(cuGraphGetNodes, graph, NULL, count) != CUDA_SUCCESS || !*count ||
        !(nodes = calloc(*count, sizeof(void *))) ||
        DRIVER(cuGraphGetNodes, graph, nodes, count) != CUDA_SUCCESS)
        *count = 0;
    return nodes;
}

void node_set_kernel(struct node *node, const CUDA_KERNEL_NODE_PARAMS *p, bool has_library)
{
    /* The driver looks at `kern` only without `func`, and the oldest form ends before it. */
    struct launch launch = {has_library && !p->func ? (uint64_t)p->kern : (uint64_t)p->func,
                            p->kernelParams, p->extra};
    const struct kernel *kernel = kernel_for(launch.function);
    free(node->args);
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

static void read_copy(struct node *node)
{
    CUDA_MEMCPY3D p;
    if (DRIVER(cuGraphMemcpyNodeGetParams, node->handle, &p) != CUDA_SUCCESS)
        return;
    struct page_op *op = &node->op;
    op->copy.destination = copy_address(p.dstMemoryType, p.dstHost, p.dstDevice, p.dstXInBytes);
    op->copy.source = copy_address(p.srcMemoryType, p.srcHost, p.srcDevice, p.srcXInBytes);
    if (op->copy.destination && op->copy.source && p.Height <= 1 && p.Depth <= 1)
        op->copy.size = p.WidthInBytes;
}

static void read_fill(struct node *node)
{
    CUDA_MEMSET_NODE_PARAMS p;
    if (DRIVER(cuGraphMemsetNodeGetParams, node->handle, &p) != CUDA_SUCCESS)
        return;
    node->op.copy.destination = p.dst;
    node->op.copy.size = p.height <= 1 ? p.width * p.elementSize : 0;
}

static struct node *append(struct graph *graph)
{
    if (graph->count == graph->capacity) {
        uint32_t capacity = graph->capacity ? graph->capacity * 2 : 16;
        struct node *nodes =
            capacity <= NODES_MAX ? realloc(graph->nodes, capacity * sizeof *nodes) : NULL;
        if (!nodes)
            return NULL;
        graph->nodes = nodes;
        graph->capacity = capacity;
    }
    return &graph->nodes[graph->count++];
}

static void add_work(struct graph *graph, CUgraphNode handle, CUgraphNodeType type, uint32_t top)
{
    struct node *node = append(graph);
    if (!node) {
        graph->unlisted++;
        return;
    }
    *node = (struct node){.handle = handle, .top = top, .op.kind = OP_COPY};
    CUDA_KERNEL_NODE_PARAMS params = {0};
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
        DRIVER(cuGraphKernelNodeGetParams_v2, handle, &params);
        /* It gives back both, and the one that the program launches has the history. */
        if (kernel_is_known((uint64_t)params.kern))
            params.func = NULL;
        node_set_kernel(node, &params, true);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        read_copy(node);
    } else {
        read_fill(node);
    }
    node->op.stack = site_of(handle);
}

static void add_nodes(struct graph *graph, CUgraph from, uint32_t top, unsigned depth)
{
    size_t count;
    CUgraphNode *handles = graph_list_nodes(from, &count);
    for (uint32_t i = 0; i < count; i++) {
        CUgraphNodeType type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
        CUgraph child;
        DRIVER(cuGraphNodeGetType, handles[i], &type);
        if (type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
            type == CU_GRAPH_NODE_TYPE_MEMSET)
            add_work(graph, handles[i], type, depth ? top : i);
        else if (type == CU_GRAPH_NODE_TYPE_GRAPH && depth < DEPTH_MAX &&
                 DRIVER(cuGraphChildGraphNodeGetGraph, handles[i], &child) == CUDA_SUCCESS)
            add_nodes(graph, child, depth ? top : i, depth + 1);
        else if (type == CU_GRAPH_NODE_TYPE_GRAPH || type >= CU_GRAPH_NODE_TYPE_CONDITIONAL)
            graph->unlisted++;
    }
    free(handles);
}

struct graph *graph_create(CUgraph from)
{
    struct graph *graph = calloc(1, sizeof *graph);
    if (graph)
        add_nodes(graph, from, 0, 0);
    return graph;
}

struct graph *graph_copy(const struct graph *graph)
{
    struct graph *copy = calloc(1, sizeof *copy);
    if (!copy)
        return NULL;
    copy->stack = graph->stack;
    copy->unlisted = graph->unlisted;
    for (uint32_t i = 0; i < graph->count; i++) {
        struct node *node = append(copy);
        if (!node) {
            graph_destroy(copy);
            return NULL;
        }
        *node = graph->nodes[i];
        node->args = node->args ? malloc(node->op.args_size) : NULL;
        if (node->args)
            memcpy(node->args, graph->nodes[i].args, node->op.args_size);
        else
            node->op.args_size = 0;
    }
    return copy;
}

void graph_destroy(struct graph *graph)
{
    if (!graph)
        return;
    for (uint32_t i = 0; i < graph->count; i++)
        free(graph->nodes[i].args);
    free(graph->nodes);
    free(graph->marks);
    free(graph);
}
