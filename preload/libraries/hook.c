/* Hooks compilers and tool libraries as hook.c does the driver, but any number of copies. */
#include "preload/libraries/hook.h"

#include <string.h>

#include "preload/elf/loaded_object.h"

#define COPIES 32
#define SLOTS 512

static const struct hooked_library *const families[] = {&hooked_cupti, &hooked_nvvm, &hooked_nvrtc,
                                                        &hooked_jitlink, &hooked_nvml};

static struct place {
    struct hooked_copy copy;
    const ElfW(Sym) * symbols;
    const ElfW(Sym) * witness; /* points to `witness_wrapper` until the file is mapped anew */
    void *witness_wrapper;
    bool present;
} places[COPIES];

static struct slot {
    const struct hooked_copy *copy; /* NULL if free */
    const struct hook *hook;
    const char *symbol;
    void *real;
} slots[SLOTS];

static uint32_t serial;
static uintptr_t lowest, highest; /* of the functions that were just hooked */

#define PARAMS                                                                                     \
    uint64_t a0, uint64_t a1, uint64_t a2, uint64_t a3, uint64_t a4, uint64_t a5, uint64_t a6,     \
        uint64_t a7
#define WORDS a0, a1, a2, a3, a4, a5, a6, a7

typedef int any_function(PARAMS);

static __attribute__((noinline)) int dispatch(PARAMS, const struct slot *slot, void *caller)
{
    struct hooked_call call = {slot->hook, slot->copy, slot->symbol, slot->real, caller, {WORDS}};
    return slot->hook->run(&call);
}

/* clang-format off */
#define TIMES_16(X, h) X(h##0) X(h##1) X(h##2) X(h##3) X(h##4) X(h##5) X(h##6) X(h##7) \
    X(h##8) X(h##9) X(h##a) X(h##b) X(h##c) X(h##d) X(h##e) X(h##f)
#define TIMES_64(X, a, b, c, d) TIMES_16(X, a) TIMES_16(X, b) TIMES_16(X, c) TIMES_16(X, d)
#define TIMES_256(X, h) TIMES_64(X, h##0, h##1, h##2, h##3) TIMES_64(X, h##4, h##5, h##6, h##7) \
    TIMES_64(X, h##8, h##9, h##a, h##b) TIMES_64(X, h##c, h##d, h##e, h##f)
#define TIMES_512(X) TIMES_256(X, 0x0) TIMES_256(X, 0x1)
/* clang-format on */

#define DEFINE_WRAPPER(n)                                                                          \
    static int wrap_##n(PARAMS)                                                                    \
    {                                                                                              \
        return dispatch(WORDS, &slots[n], __builtin_return_address(0));                            \
    }
#define LIST_WRAPPER(n) wrap_##n,

TIMES_512(DEFINE_WRAPPER)
static any_function *const wrappers[SLOTS] = {TIMES_512(LIST_WRAPPER)};

int hook_forward(const struct hooked_call *call)
{
    const uint64_t *a = call->args;
    return ((any_function *)call->real)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

struct wrapped hook_wrapped_by(const void *address)
{
    for (unsigned i = 0; i < SLOTS; i++)
        if (address == (void *)wrappers[i] && slots[i].copy)
            return (struct wrapped){slots[i].real, slots[i].symbol};
    return (struct wrapped){0};
}

void *hooked_copy_function(const struct hooked_copy *copy, const char *name)
{
    struct object object;
    const ElfW(Sym) *symbol =
        object_init(&object, &copy->info) ? object_find_definition(&object, name) : NULL;
    void *function = symbol ? (void *)(copy->info.dlpi_addr + symbol->st_value) : NULL;
    void *real = hook_wrapped_by(function).function;
    return real ? real : function;
}

void *hook_recorder_enter(const char *name, void **cache)
{
    if (this_thread.busy)
        return NULL;
    busy_begin();
    void *export = __atomic_load_n(cache, __ATOMIC_ACQUIRE);
    if (!export) {
        export = recorder_export(name);
        __atomic_store_n(cache, export, __ATOMIC_RELEASE);
    }
    if (!export)
        busy_end();
    return export;
}

void hook_recorder_leave(void)
{
    busy_end();
}

static const struct hooked_library *family_of(const struct object *object)
{
    const char *name = object->soname[0] ? object->soname : basename(object->info->dlpi_name);
    for (size_t i = 0; i < sizeof families / sizeof(void *); i++)
        if (strncmp(name, families[i]->soname, strlen(families[i]->soname)) == 0)
            return families[i];
    return NULL;
}

static const struct hook *hook_for(const struct hooked_library *family, const char *name)
{
    for (const struct hook *hook = family->hooks; hook->name; hook++) {
        size_t length = strcspn(hook->name, "*");
        if (strncmp(name, hook->name, length) == 0 && (hook->name[length] || !name[length]))
            return hook;
    }
    return NULL;
}

static struct place *place_of(const struct object *object)
{
    for (struct place *place = places; place < places + COPIES; place++)
        if (place->copy.family && place->witness && place->symbols == object->symbols &&
            strcmp(place->copy.path, object->info->dlpi_name) == 0 &&
            (void *)(object->info->dlpi_addr + place->witness->st_value) == place->witness_wrapper)
            return place;
    return NULL;
}

static struct place *take_place(const struct hooked_library *family, const struct object *object)
{
    for (struct place *place = places; place < places + COPIES; place++) {
        if (place->copy.family)
            continue;
        *place = (struct place){
            .copy = {.family = family, .serial = ++serial, .info = *object->info},
            .symbols = object->symbols,
        };
        strncpy(place->copy.path, object->info->dlpi_name, sizeof place->copy.path - 1);
        return place;
    }
    return NULL;
}

static bool hook_symbol(struct place *place, const struct object *object, ElfW(Sym) * symbol,
                        const struct hook *hook)
{
    unsigned i = 0;
    while (i < SLOTS && slots[i].copy)
        i++;
    if (i == SLOTS)
        return false;
    slots[i] = (struct slot){&place->copy, hook, object->strings + symbol->st_name,
                             (void *)(object->info->dlpi_addr + symbol->st_value)};
    if (!object_redirect_symbol(object, symbol, (void *)wrappers[i]))
        return false;
    uintptr_t real = (uintptr_t)slots[i].real;
    lowest = real < lowest ? real : lowest;
    highest = real > highest ? real : highest;
    place->witness = symbol;
    place->witness_wrapper = (void *)wrappers[i];
    return true;
}

static int hook_if_new(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    const struct hooked_library *family = object_init(&object, info) ? family_of(&object) : NULL;
    if (!family || place_of(&object))
        return 0;
    struct place *place = NULL;
    for (size_t i = 0, count = object_symbol_count(&object); i < count; i++) {
        ElfW(Sym) *symbol = &object.symbols[i];
        if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        const struct hook *hook = hook_for(family, object.strings + symbol->st_name);
        if (!hook)
            continue;
        if (!place)
            place = take_place(family, &object);
        if (place && hook_symbol(place, &object, symbol, hook))
            continue;
        report_gap("cannot record the calls into", info->dlpi_name);
        break;
    }
    return 0;
}

static int note_present(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    struct place *place =
        object_init(&object, info) && family_of(&object) ? place_of(&object) : NULL;
    if (place)
        place->present = true;
    return 0;
}

static void forget_unloaded(void)
{
    for (struct place *place = places; place < places + COPIES; place++)
        place->present = false;
    dl_iterate_phdr(note_present, NULL);
    for (struct place *place = places; place < places + COPIES; place++) {
        if (!place->copy.family || place->present)
            continue;
        place->copy.family = NULL;
        for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
            if (slot->copy == &place->copy)
                slot->copy = NULL;
    }
}

static void *rebind_to_wrapper(const char *name, void *bound)
{
    if ((uintptr_t)bound < lowest || (uintptr_t)bound > highest)
        return bound;
    for (unsigned i = 0; i < SLOTS; i++)
        if (slots[i].real == bound && slots[i].copy && strcmp(slots[i].symbol, name) == 0)
            return (void *)wrappers[i];
    return bound;
}

/* Objects loaded together with a copy were bound to it before it could be edited. */
static int rebind_object(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object object;
    if (object_init(&object, info) && !object_rebind(&object, rebind_to_wrapper))
        report_gap("cannot redirect the library calls of", info->dlpi_name);
    return 0;
}

void hook_new_libraries(void)
{
    uint32_t known = serial;
    if (known)
        forget_unloaded();
    lowest = UINTPTR_MAX;
    highest = 0;
    dl_iterate_phdr(hook_if_new, NULL);
    if (serial == known)
        return;
    dl_iterate_phdr(rebind_object, NULL);
    uint32_t newest = serial;
    for (const struct place *place = places; place < places + COPIES; place++) {
        const struct hooked_copy *copy = &place->copy;
        if (copy->family && copy->family->loaded && copy->serial > known && copy->serial <= newest)
            copy->family->loaded(copy);
    }
}
