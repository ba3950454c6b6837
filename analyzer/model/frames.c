#include "analyzer/model/frames.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/model/julia_frames.h"
#include "common/text.h"

enum owner { OWNER_RUNTIME, OWNER_LIBRARY, OWNER_SYSTEM, OWNER_USER };

static enum owner owner_of_object(const char *path)
{
    static const char *const runtime[] = {"libcuda.so", "libcudart.", "libcudart-", "libcutrace-"};
    static const char *const libraries[] = {
        "libcublas",  "libcudnn",          "libcufft",    "libcufile",     "libcupti",
        "libcurand",  "libcusolver",       "libcusparse", "libcutensor",   "libnccl",
        "libnpp",     "libnvJitLink",      "libnvjpeg",   "libnvrtc",      "libnvshmem",
        "libnvinfer", "libtorch",          "libc10",      "libtensorflow", "libonnxruntime",
        "libtriton",  "__triton_launcher", "cuda_utils.",
    };
    static const char *const packages[] = {
        "-packages/torch/",  "-packages/triton/", "-packages/cupy",        "-packages/jax",
        "-packages/nvidia/", "-packages/cuda/",   "-packages/tensorflow/", "-packages/numba",
    };
    static const char *const system[] = {
        "libc.so", "libc-2.", "ld-linux",  "libpthread", "libstdc++", "libgcc_s",
        "libgomp", "libffi",  "libpython", "python",     "_ctypes.",  "libjulia",
    };
    const char *name = file_name(path);
    if (HAS_ANY_PREFIX(name, runtime))
        return OWNER_RUNTIME;
    if (HAS_ANY_PREFIX(name, libraries) || HAS_ANY_PART(path, packages))
        return OWNER_LIBRARY;
    return HAS_ANY_PREFIX(name, system) || strstr(path, "/lib-dynload/") ? OWNER_SYSTEM
                                                                         : OWNER_USER;
}

static const GPtrArray *jit_frames_at(const struct stack *stack, size_t index)
{
    const struct address *address = &stack->addresses[index];
    return stack->jit_frames ? g_hash_table_lookup(stack->jit_frames, &address->value) : NULL;
}

static enum owner owner_at(const struct stack *stack, size_t index)
{
    const struct event_object *object = stack->addresses[index].object;
    if (jit_frames_at(stack, index))
        return OWNER_USER;
    return object ? owner_of_object(object->path) : OWNER_SYSTEM;
}

static const GPtrArray *frames_at(const struct stack *stack, size_t index)
{
    const GPtrArray *compiled = jit_frames_at(stack, index);
    return compiled ? compiled : symbols_resolve(stack->symbols, &stack->addresses[index]);
}

static const struct frame *function_at(const struct stack *stack, size_t index)
{
    const GPtrArray *frames = frames_at(stack, index);
    return frames->pdata[frames->len - 1];
}

/* The name of a public runtime function, which nvcc's stubs call with two underscores in front. */
static const char *runtime_name(const char *symbol)
{
    symbol += g_str_has_prefix(symbol, "__") ? 2 : 0;
    return g_str_has_prefix(symbol, "cuda") && g_ascii_isupper(symbol[4]) ? symbol : NULL;
}

static bool is_static_runtime(const struct frame *frame)
{
    static const char *const internal[] = {"libcudart_static_", "__cudart", "cudart::"};
    return !*frame->file &&
           (runtime_name(frame->symbol) || HAS_ANY_PREFIX(frame->function, internal));
}

/* How many addresses belong to the runtime, which has nameless functions and calls through libc. */
static size_t runtime_depth(const struct stack *stack)
{
    size_t depth = 0;
    for (size_t i = 0; i < stack->count; i++) {
        enum owner owner = owner_at(stack, i);
        const struct frame *frame = owner == OWNER_USER ? function_at(stack, i) : NULL;
        if (owner == OWNER_RUNTIME || (frame && is_static_runtime(frame)))
            depth = i + 1;
        else if (owner == OWNER_LIBRARY || (frame && (*frame->symbol || *frame->file)))
            break;
    }
    return depth;
}

static bool is_stub(const struct frame *frame)
{
    static const char *const stubs[] = {"__device_stub_", "__cudaLaunchKernel", "__sti____cuda",
                                        "__nv_cudaEntityRegister"};
    /* Without line information, the templates in cuda_runtime.h are known only by their names. */
    return HAS_ANY_PART(frame->function, stubs) || g_str_has_suffix(frame->file, ".stub.c") ||
           (!*frame->file && runtime_name(frame->function) && strchr(frame->function, '<'));
}

static bool is_runtime_header(const struct frame *frame)
{
    return strcmp(file_name(frame->file), "cuda_runtime.h") == 0 ||
           strstr(frame->file, "/include/crt/");
}

static bool is_library_code(const struct frame *frame)
{
    static const char *const folders[] = {
        "/targets/x86_64-linux/include/",
        "/targets/sbsa-linux/include/",
        "/targets/aarch64-linux/include/",
        "/cuda/include/",
        "/include/cccl/",
        "/include/thrust/",
        "/include/cub/",
        "/include/cuda/",
        "/include/c++/",
        "/torch/include/",
    };
    static const char *const spaces[] = {"thrust::", "cub::", "cuda::std::", "std::", "c10::"};
    if (frame->is_julia)
        return !julia_file_is_users(frame->file);
    return julia_owns_object(frame->object) || HAS_ANY_PART(frame->file, folders) ||
           HAS_ANY_PREFIX(frame->function, spaces);
}

bool frame_is_users(const struct frame *frame)
{
    return *frame->file && owner_of_object(frame->object) == OWNER_USER && !is_library_code(frame);
}

const char *frame_language(const struct frame *frame)
{
    return frame->is_julia ? "julia" : frame->is_script ? "python" : NULL;
}

static char *base_name(const char *function)
{
    g_autofree char *name = g_strndup(function, strcspn(function, "<"));
    const char *colon = strrchr(name, ':');
    return g_strdup(colon ? colon + 1 : name);
}

/* nvcc gives each kernel a host function of the same name. Inlined, it may lack its namespace. */
static bool is_host_twin(const struct frame *frame, const char *kernel)
{
    if (g_str_has_prefix(frame->symbol, "_Z")) {
        g_autofree char *ours = demangle(frame->symbol), *theirs = demangle(kernel);
        return strcmp(ours, theirs) == 0;
    }
    g_autofree char *name = demangle_without_parameters(kernel);
    g_autofree char *ours = base_name(frame->function), *theirs = base_name(name);
    return strcmp(ours, theirs) == 0;
}

struct walk {
    const char *kernel;
    bool in_runtime; /* a program that calls the driver itself has no stubs */
};

/* Call it for each frame above the runtime in turn. */
static bool is_glue(struct walk *walk, const struct frame *frame)
{
    if (!walk->in_runtime)
        return false;
    if (is_stub(frame) || is_runtime_header(frame))
        return true;
    walk->in_runtime = false;
    return walk->kernel && *frame->symbol && is_host_twin(frame, walk->kernel);
}

static bool is_interpreter(const struct stack *stack, size_t index)
{
    static const char *const files[] = {"libpython", "python"};
    static const char *const functions[] = {"_PyEval_", "PyEval_"};
    const struct address *address = &stack->addresses[index];
    if (((const struct frame *)stack->script->pdata[0])->is_julia)
        return strstr(function_at(stack, index)->symbol, "jl_interpret_toplevel_thunk");
    if (owner_at(stack, index) == OWNER_USER) /* a program may have it linked in */
        return HAS_ANY_PREFIX(function_at(stack, index)->symbol, functions);
    return address->object && HAS_ANY_PREFIX(file_name(address->object->path), files);
}

static bool is_hook(const struct frame *frame)
{
    return g_str_has_prefix(file_name(frame->object), "libcutrace-");
}

GPtrArray *stack_frames(const struct stack *stack, const char *kernel)
{
    GPtrArray *frames = g_ptr_array_new();
    size_t depth = stack ? runtime_depth(stack) : 0;
    struct walk walk = {kernel, depth > 0};
    const struct frame *script = stack_script_frame(stack);
    bool pending = script;
    for (size_t i = depth; stack && i < stack->count; i++) {
        if (script && !script->of_main && is_interpreter(stack, i)) {
            if (pending)
                g_ptr_array_extend(frames, stack->script, NULL, NULL);
            pending = false;
            continue;
        }
        const GPtrArray *here = frames_at(stack, i);
        FOR_EACH (struct frame, frame, here)
            if (!is_glue(&walk, frame) && !is_hook(frame))
                g_ptr_array_add(frames, frame);
    }
    if (pending)
        g_ptr_array_extend(frames, stack->script, NULL, NULL);
    return frames;
}

const struct frame *stack_user_frame(const struct stack *stack, const char *kernel)
{
    size_t depth = stack ? runtime_depth(stack) : 0;
    struct walk walk = {kernel, depth > 0};
    const struct frame *script = stack_script_frame(stack);
    for (size_t i = depth; stack && i < stack->count; i++) {
        if (script && is_interpreter(stack, i))
            break;
        if (owner_at(stack, i) != OWNER_USER)
            continue;
        const GPtrArray *here = frames_at(stack, i);
        FOR_EACH (const struct frame, frame, here)
            if (!is_glue(&walk, frame) && !is_library_code(frame) &&
                strcmp(frame->symbol, "_start") != 0 &&
                (*frame->file || (!script && !stack->jit_frames)))
                return frame;
    }
    return script;
}

const struct frame *stack_site(const struct stack *stack, const char *kernel)
{
    const struct frame *frame = stack_user_frame(stack, kernel);
    if (frame)
        return frame;
    g_autoptr(GPtrArray) frames = stack_frames(stack, kernel);
    return frames->len ? frames->pdata[0] : NULL;
}

char *stack_describe_site(const struct stack *stack, const char *kernel)
{
    const struct frame *site = stack_site(stack, kernel), *script = stack_script_frame(stack);
    if (!script || script == site)
        return site ? frame_describe(site) : NULL;
    g_autofree char *inner = frame_describe(site), *outer = frame_describe(script);
    return g_strdup_printf("%s, under %s", inner, outer);
}

char *stack_runtime_call(const struct stack *stack)
{
    for (size_t i = stack ? runtime_depth(stack) : 0; i-- > 0;) {
        const char *name = runtime_name(function_at(stack, i)->symbol);
        if (name)
            return g_strndup(name, strcspn(name, "_"));
    }
    return NULL;
}

bool stack_is_runtimes_own(const struct stack *stack)
{
    size_t depth = stack ? runtime_depth(stack) : 0;
    g_autofree char *call = stack_runtime_call(stack);
    return depth && depth < stack->count && owner_at(stack, depth) == OWNER_SYSTEM &&
           (!call || g_str_has_prefix(call, "cudaUnregister"));
}

static bool is_cleanup(const char *function)
{
    static const char *const names[] = {
        "exit",
        "quick_exit",
        "__run_exit_handlers",
        "__cxa_finalize",
        "__call_tls_dtors",
        "_dl_fini",
        "_dl_call_fini",
        "Py_Exit",
        "Py_Finalize",
        "Py_FinalizeEx",
        "PyObject_CallFinalizer",
        "PyObject_CallFinalizerFromDealloc",
        "slot_tp_finalize",
        "jl_atexit_hook",
        "jl_finalize",
        "jl_finalize_th",
        "jl_gc_run_all_finalizers",
        "jl_gc_run_pending_finalizers",
        "jl_gc_run_finalizers_in_list",
        "run_finalizer",
        "run_finalizers",
        "R_RunWeakRefFinalizer",
        NULL,
    };
    /* Julia exports jl_x as ijl_x. */
    return g_strv_contains(names, function + g_str_has_prefix(function, "ijl_"));
}

bool stack_in_cleanup(const struct stack *stack)
{
    for (size_t i = 0; stack && i < stack->count; i++) {
        if (owner_at(stack, i) < OWNER_SYSTEM)
            continue;
        const GPtrArray *here = frames_at(stack, i);
        FOR_EACH (const struct frame, frame, here)
            if (is_cleanup(frame->function))
                return true;
    }
    return false;
}

char *frame_place(const struct frame *frame)
{
    if (*frame->file)
        return g_strdup_printf("%s:%u", file_name(frame->file), frame->line);
    return g_strdup_printf("%s%s%#" PRIx64, file_name(frame->object), *frame->object ? "+" : "",
                           frame->offset);
}

char *frame_describe(const struct frame *frame)
{
    g_autofree char *place = frame_place(frame), *function = shorten(frame->function);
    if (frame->of_main)
        return g_strdup_printf("%s at %s (where the main thread was)", function, place);
    if (!*function)
        return g_steal_pointer(&place);
    return *frame->file ? g_strdup_printf("%s at %s", function, place)
                        : g_strdup_printf("%s in %s", function, file_name(frame->object));
}
