/* Finds the interpreter among the loaded objects, and notices when it is unloaded. */
#include <errno.h>

#include "preload/elf/loaded_object.h"
#include "preload/recorder/julia/julia.h"
#include "preload/recorder/map.h"
#include "preload/recorder/python/interpreter.h"

#define VERSION_3_10 0x030a00f0
#define PASSED_MAX 4096

struct python_interpreter python;

/* Guarded by the loader, which runs one dl_iterate_phdr callback at a time. */
static PER_PROCESS struct {
    enum { ABSENT, UNLOADABLE, PERMANENT } presence;
    unsigned long long loads, unloads;
    struct map passed; /* objects that hold no interpreter that we know */
} search;

struct scan {
    struct dl_phdr_info program;
    bool started, found;
};

/* A program that names a library's variable has the copy that counts. */
static uint64_t variable(const struct object *program, const struct object *object,
                         const char *name)
{
    uint64_t copy = program ? object_address_of(program, name) : 0;
    return copy ? copy : object_address_of(object, name);
}

static bool needs(const struct object *program, const char *soname)
{
    for (const ElfW(Dyn) *entry = program->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && strcmp(program->strings + entry->d_un.d_val, soname) == 0)
            return true;
    return false;
}

static bool recognise(const struct object *program, const struct object *object,
                      struct python_interpreter *found)
{
#define FUNCTION(field, name)                                                                      \
    (found->field = (__typeof__(found->field))object_address_of(object, name))
    if (!FUNCTION(this_thread, "PyGILState_GetThisThreadState") ||
        !FUNCTION(main_interpreter, "PyInterpreterState_Main") ||
        !FUNCTION(first_thread, "PyInterpreterState_ThreadHead") ||
        !FUNCTION(get_arena_allocator, "PyObject_GetArenaAllocator") ||
        !FUNCTION(set_arena_allocator, "PyObject_SetArenaAllocator"))
        return false;
    FUNCTION(allocator_name, "_PyMem_GetCurrentAllocatorName");
    found->runtime = variable(program, object, "_PyRuntime");
    found->code_type = variable(program, object, "PyCode_Type");
    found->none = variable(program, object, "_Py_NoneStruct");

    /* Py_NewRef came with 3.10, and Py_Version with 3.11. */
    uint64_t stated = object_address_of(object, "Py_Version");
    uint64_t version = stated                                   ? python_word(stated)
                       : object_address_of(object, "Py_NewRef") ? VERSION_3_10
                                                                : 0;
    return found->runtime && found->code_type && python_layout_choose(version, found);
}

/* A build with other object headers or other code objects fails this. */
static bool code_type_fits(const struct python_interpreter *found)
{
    uint64_t size;
    return python_safe_read_word(found->code_type + found->layout.header + 16, &size) &&
           size == found->layout.code.size;
}

/* Every Python has this function, which may be called at any time. Its text begins "3.9.18 (". */
static void report_unknown(const struct object *object)
{
    const char *(*describe)(void) =
        (__typeof__(describe))object_address_of(object, "Py_GetVersion");
    char version[24];
    if (describe) {
        const char *text = describe();
        size_t length = strcspn(text, " ");
        *(char *)mempcpy(version, text, length < sizeof version ? length : 0) = 0;
        EMIT(unknown_interpreter, .name = "Python", .version = version);
    } else if (object_address_of(object, "pypy_main_startup")) {
        EMIT(unknown_interpreter, .name = "PyPy", .version = "");
    }
}

static int examine(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct scan *scan = data;
    bool is_program = !scan->started;
    if (is_program) {
        if (search.presence != ABSENT || info->dlpi_adds == search.loads)
            return 1;
        search.loads = info->dlpi_adds;
        search.unloads = info->dlpi_subs;
        *scan = (struct scan){.program = *info, .started = true};
    }
    uint64_t key = hash_text(info->dlpi_addr, info->dlpi_name) | 1;
    struct object object, program;
    if (map_get(&search.passed, key) || !object_init(&object, info))
        return 0;
    bool has_program = object_init(&program, &scan->program);
    struct python_interpreter found = {0};
    if (!recognise(has_program ? &program : NULL, &object, &found) || !code_type_fits(&found)) {
        report_unknown(&object);
        julia_examine(&object);
        if (search.passed.count < PASSED_MAX)
            map_put(&search.passed, key, &search);
        return 0;
    }
    if (found.runtime != python.runtime || found.layout.minor != python.layout.minor)
        python = found;
    python_watch_again();
    bool stays = is_program || (has_program && needs(&program, object.soname));
    STORE(search.presence, stays ? PERMANENT : UNLOADABLE);
    scan->found = true;
    return 1;
}

bool python_find(void)
{
    struct scan scan = {0};
    if (LOAD(search.presence) == ABSENT)
        dl_iterate_phdr(examine, &scan);
    return scan.found;
}

/* Nothing is unloaded while this runs. */
static int read_if_loaded(struct dl_phdr_info *info, size_t size, void *stack)
{
    (void)size;
    if (info->dlpi_subs != search.unloads) {
        STORE(search.presence, ABSENT);
        search.loads = 0;
        python_find();
    }
    if (search.presence != ABSENT)
        python_read_frames(stack);
    return 1;
}

void python_read(struct python_stack *stack)
{
    stack->hash = 0;
    stack->count = 0;
    stack->of_main = stack->is_julia = false;
    if (LOAD(search.presence) == PERMANENT)
        python_read_frames(stack);
    else if (LOAD(search.presence) == UNLOADABLE)
        dl_iterate_phdr(read_if_loaded, stack);
    if (!stack->count && LOAD(julia_runtime.found))
        julia_read_frames(stack);
    stack->forward = python_thread_link()->forward_stack;
    stack->hash += stack->forward * 0x9e3779b97f4a7c15ULL;
}

HOT uint64_t python_hash_innermost(uint32_t depth)
{
    return LOAD(search.presence) == PERMANENT && python_watch() ? python_hash_own(depth) : 0;
}

static __attribute__((noinline)) uint64_t identity_by_reading(void)
{
    struct python_stack stack;
    int saved = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    python_read(&stack);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved;
    return stack.hash;
}

uint64_t python_identity(void)
{
    uint64_t forward = python_thread_link()->forward_stack, own = 0;
    if (LOAD(search.presence) == PERMANENT)
        own = python_own_identity();
    else if (LOAD(search.presence) != UNLOADABLE && !LOAD(julia_runtime.found))
        return forward;
    return own ? own + forward : identity_by_reading();
}

uint64_t python_handled_exception(void)
{
    return LOAD(search.presence) == PERMANENT ? python_read_handled() : 0;
}

bool python_read_main(struct python_stack *stack)
{
    stack->hash = 0;
    stack->count = 0;
    stack->of_main = stack->is_julia = false;
    if (LOAD(search.presence) == PERMANENT)
        python_read_main_frames(stack);
    else
        python_read(stack);
    return stack->count > 0 && !stack->is_julia;
}
