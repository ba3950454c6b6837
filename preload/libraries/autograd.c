/*
 * Ties the work of PyTorch's backward to the forward line that made its autograd node. An operator
 * makes its node before it calls the driver, so the thread's next recorded stack is that line's.
 * While a node runs, that stack's id becomes a part of the thread's own stacks.
 */
#include "preload/libraries/hook.h"

/* More nodes than a step of training makes. An older node is left without a line. */
#define NODES_KEPT 65536

/* A view makes a node and no call, so it gets the stack of a node that soon follows it. */
#define NEIGHBOURS 8

/* The start of a torch::autograd::Node. */
struct node {
    const void *methods;
    const struct node *self; /* from enable_shared_from_this, which tells this layout from others */
    const void *counts;
    uint64_t number; /* counts the nodes that one thread has made */
    uint64_t depth, has_parent;
    uint64_t thread;
};

static struct origin {
    uint32_t key, stack;
} origins[NODES_KEPT];

/* PyTorch's own number for the thread, from 1. */
static __thread uint64_t torch_thread __attribute__((tls_model("initial-exec")));

static uint32_t key_of(uint64_t thread, uint64_t number)
{
    return (uint32_t)(thread * 0x9e3779b1 + number);
}

static uint64_t ask_thread(const struct hooked_copy *copy)
{
    uint64_t (*ask)(void) = hooked_copy_function(copy, "_ZN2at14RecordFunction15currentThreadIdEv");
    return ask ? ask() : UINT64_MAX;
}

static uint64_t number_node(void)
{
    struct hooked_call call = HOOKED_CALL;
    uint64_t number = ORIGINAL(call, number_node)();
    if (!torch_thread)
        torch_thread = ask_thread(call.function->copy);
    uint32_t key = key_of(torch_thread, number);
    struct origin *origin = &origins[key % NODES_KEPT];
    __atomic_store_n(&origin->stack, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&origin->key, key, __ATOMIC_RELAXED);
    this_thread.new_node = &origin->stack;
    return number;
}

static uint32_t forward_stack(const struct node *node)
{
    if (node->self != node || node->number == UINT64_MAX) /* the latter only stores a gradient */
        return 0;
    uint32_t first = key_of(node->thread, node->number), stack = 0;
    for (uint32_t key = first; !stack && key - first < NEIGHBOURS; key++) {
        const struct origin *origin = &origins[key % NODES_KEPT];
        if (__atomic_load_n(&origin->key, __ATOMIC_RELAXED) != key)
            break;
        stack = __atomic_load_n(&origin->stack, __ATOMIC_RELAXED);
    }
    return stack;
}

/* If the node throws, its id stays until the next. The analyzer uses it only inside a node. */
static void run_node(void *engine, void *task, const struct node *node, void *inputs, void *queue)
{
    struct hooked_call call = HOOKED_CALL;
    uint32_t outer = this_thread.forward_stack;
    this_thread.new_node = NULL;
    this_thread.forward_stack = forward_stack(node);
    ORIGINAL(call, run_node)(engine, task, node, inputs, queue);
    this_thread.forward_stack = outer;
}

HOOK_LIBRARY(
    "libtorch_cpu.so", HOOK("_ZN2at15sequence_number17get_and_incrementEv", number_node),
    HOOK("_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_"
         "4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE",
         run_node));
