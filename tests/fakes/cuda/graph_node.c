/* The kinds of graph node and their parameters. */
#include "tests/fakes/cuda/driver.h"
#include "tests/fakes/cuda/graph_nodes.h"

#include <stdlib.h>

#define NEW_NODE CUgraphNode *node, CUgraph graph, const CUgraphNode *needs, size_t count

static CUresult add(NEW_NODE, struct op op, CUgraph child)
{
    bool valid = node && IS(graph, GRAPH) && (needs || !count);
    for (size_t i = 0; valid && i < count; i++)
        valid = node_list_has(&graph->all, needs[i]);
    if (!valid) {
        free(op.data);
        return CUDA_ERROR_INVALID_VALUE;
    }
    *node = graph_add(graph, op, child, needs, count);
    return CUDA_SUCCESS;
}

static bool holds(CUgraphNode node, enum op_kind kind)
{
    return IS(node, NODE) && node->op.kind == kind;
}

API(cuGraphNodeGetType, CUgraphNode node, CUgraphNodeType *type)
{
    static const CUgraphNodeType types[] = {
        [OP_EMPTY] = CU_GRAPH_NODE_TYPE_EMPTY,         [OP_KERNEL] = CU_GRAPH_NODE_TYPE_KERNEL,
        [OP_COPY] = CU_GRAPH_NODE_TYPE_MEMCPY,         [OP_SET] = CU_GRAPH_NODE_TYPE_MEMSET,
        [OP_VALUES] = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, [OP_HOST] = CU_GRAPH_NODE_TYPE_HOST,
    };
    ENTER(NEEDS_INIT);
    REQUIRE(IS(node, NODE) && type);
    *type = node->child            ? CU_GRAPH_NODE_TYPE_GRAPH
            : node_allocates(node) ? CU_GRAPH_NODE_TYPE_MEM_ALLOC
            : node_frees(node)     ? CU_GRAPH_NODE_TYPE_MEM_FREE
                                   : types[node->op.kind];
    return CUDA_SUCCESS;
}

API(cuGraphAddEmptyNode, NEW_NODE)
{
    ENTER(NEEDS_INIT);
    return add(node, graph, needs, count, (struct op){.kind = OP_EMPTY}, NULL);
}

API(cuGraphAddChildGraphNode, NEW_NODE, CUgraph child)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(child, GRAPH) && child != graph);
    return add(node, graph, needs, count, (struct op){.kind = OP_EMPTY}, child);
}

API(cuGraphChildGraphNodeGetGraph, CUgraphNode node, CUgraph *child)
{
    ENTER(NEEDS_INIT);
    REQUIRE(IS(node, NODE) && node->child && child);
    *child = node->child;
    return CUDA_SUCCESS;
}

API_SINCE(12000, cuGraphAddKernelNode_v2, NEW_NODE, const CUDA_KERNEL_NODE_PARAMS *params)
{
    ENTER(NEEDS_HEALTH);
    struct op op;
    TRY(op_init_kernel(&op, params, context_current()));
    return add(node, graph, needs, count, op, NULL);
}

API_SINCE(12000, cuGraphKernelNodeGetParams_v2, CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *params)
{
    ENTER(NEEDS_INIT);
    REQUIRE(holds(node, OP_KERNEL) && params);
    const struct ptx_kernel *code = node->op.kernel.func->code;
    node->arguments = resized(node->arguments, code->param_count * sizeof(void *));
    for (size_t i = 0; i < code->param_count; i++)
        node->arguments[i] = (char *)node->op.data + code->params[i].offset;
    *params = node->op.kernel;
    params->kernelParams = node->arguments;
    return CUDA_SUCCESS;
}

CUresult node_set_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *params)
{
    REQUIRE(holds(node, OP_KERNEL));
    struct op op;
    TRY(op_init_kernel(&op, params, node->op.kernel.ctx));
    free(node->op.data);
    node->op = op;
    return CUDA_SUCCESS;
}

API_SINCE(12000, cuGraphKernelNodeSetParams_v2, CUgraphNode node,
          const CUDA_KERNEL_NODE_PARAMS *params)
{
    ENTER(NEEDS_INIT);
    return node_set_kernel(node, params);
}

CUresult op_init_copy_node(struct op *op, const CUDA_MEMCPY3D *copy)
{
    REQUIRE(copy);
    if (copy->Height != 1 || copy->Depth != 1)
        return FAIL(CUDA_ERROR_NOT_SUPPORTED, "The fake driver copies single rows only");
    CUdeviceptr to =
        copy->dstMemoryType == CU_MEMORYTYPE_HOST ? (CUdeviceptr)copy->dstHost : copy->dstDevice;
    CUdeviceptr from =
        copy->srcMemoryType == CU_MEMORYTYPE_HOST ? (CUdeviceptr)copy->srcHost : copy->srcDevice;
    return op_init_copy(op, to + copy->dstXInBytes, from + copy->srcXInBytes, copy->WidthInBytes);
}

API(cuGraphAddMemcpyNode, NEW_NODE, const CUDA_MEMCPY3D *copy, CUcontext context)
{
    ENTER(NEEDS_INIT);
    TRY(context_usable(context));
    struct op op;
    TRY(op_init_copy_node(&op, copy));
    return add(node, graph, needs, count, op, NULL);
}

API(cuGraphMemcpyNodeGetParams, CUgraphNode node, CUDA_MEMCPY3D *copy)
{
    ENTER(NEEDS_INIT);
    REQUIRE(holds(node, OP_COPY) && copy);
    *copy = (CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                            .srcDevice = node->op.copy.from,
                            .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                            .dstDevice = node->op.copy.to,
                            .WidthInBytes = node->op.copy.size,
                            .Height = 1,
                            .Depth = 1};
    return CUDA_SUCCESS;
}

API(cuGraphAddMemsetNode, NEW_NODE, const CUDA_MEMSET_NODE_PARAMS *set, CUcontext context)
{
    ENTER(NEEDS_INIT);
    TRY(context_usable(context));
    struct op op;
    TRY(op_init_set(&op, set));
    return add(node, graph, needs, count, op, NULL);
}

API(cuGraphMemsetNodeGetParams, CUgraphNode node, CUDA_MEMSET_NODE_PARAMS *set)
{
    ENTER(NEEDS_INIT);
    REQUIRE(holds(node, OP_SET) && set);
    *set = node->op.set;
    return CUDA_SUCCESS;
}

API(cuGraphAddHostNode, NEW_NODE, const CUDA_HOST_NODE_PARAMS *host)
{
    ENTER(NEEDS_INIT);
    REQUIRE(host && host->fn);
    return add(node, graph, needs, count, (struct op){.kind = OP_HOST, .host = *host}, NULL);
}

API_SINCE(11070, cuGraphAddBatchMemOpNode, NEW_NODE, const CUDA_BATCH_MEM_OP_NODE_PARAMS *batch)
{
    ENTER(NEEDS_INIT);
    REQUIRE(batch);
    TRY(context_usable(batch->ctx));
    struct op op;
    TRY(op_init_values(&op, batch->paramArray, batch->count));
    return add(node, graph, needs, count, op, NULL);
}

API_SINCE(11070, cuGraphBatchMemOpNodeGetParams, CUgraphNode node,
          CUDA_BATCH_MEM_OP_NODE_PARAMS *batch)
{
    ENTER(NEEDS_INIT);
    REQUIRE(holds(node, OP_VALUES) && batch);
    *batch = (CUDA_BATCH_MEM_OP_NODE_PARAMS){
        context_current(), node->op.size / sizeof(CUstreamBatchMemOpParams), node->op.data, 0};
    return CUDA_SUCCESS;
}
