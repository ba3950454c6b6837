/* What other files need of particular kinds of graph node. */
#ifndef CUTRACE_TESTS_FAKES_CUDA_GRAPH_NODES_H
#define CUTRACE_TESTS_FAKES_CUDA_GRAPH_NODES_H

#include "tests/fakes/cuda/driver.h"

CUresult capture_allocation(CUstream stream, size_t size, CUdeviceptr *address);
CUresult capture_free(CUstream stream, CUdeviceptr address);
CUresult op_init_copy_node(struct op *op, const CUDA_MEMCPY3D *copy);
bool node_allocates(CUgraphNode node);
bool node_frees(CUgraphNode node);

#endif
