/* Reads names from CPython's types, dictionaries and methods, all through safe_read(). */
#include "preload/recorder/python/interpreter.h"

/* From the end of the object header. */
enum {
    TYPE_NAME = 8,
    TYPE_DICTIONARY = 248,
    TYPE_BASES_IN_ORDER = 328,
    TYPE_FINALIZER = 376,
    DICTIONARY_KEYS = 16,
    METHOD_FUNCTION = 0,
    METHOD_SELF = 8,
    FUNCTION_NAME = 16,
};

#define BASES_MAX 64
#define ENTRIES_MAX (1 << 20)
#define WINDOW_ENTRIES 128

struct entries {
    uint64_t start, count;
    unsigned words; /* in each, of which the last two are the key and the value */
};

static uint64_t word_at(uint64_t address)
{
    uint64_t word;
    return python_safe_read_word(address, &word) ? word : 0;
}

static uint64_t field(uint64_t object, unsigned offset)
{
    return object ? word_at(object + python.layout.header + offset) : 0;
}

uint64_t python_type_of(uint64_t object)
{
    return object ? word_at(object + python.layout.header - 8) : 0;
}

bool python_type_name(uint64_t type, char *text, size_t size)
{
    size_t count = safe_read(field(type, TYPE_NAME), text, size - 1);
    text[count] = 0;
    return *text;
}

bool python_has_type(uint64_t object, const char *name)
{
    char text[16];
    return python_type_name(python_type_of(object), text, sizeof text) && strcmp(text, name) == 0;
}

static struct entries entries_of(uint64_t type)
{
    uint64_t keys = field(field(type, TYPE_DICTIONARY), DICTIONARY_KEYS), head[5];
    if (safe_read(keys, head, sizeof head) != sizeof head)
        return (struct entries){0};
    if (python.layout.minor == 10) {
        uint64_t width = head[1] <= 0xff ? 1 : head[1] <= 0xffff ? 2 : 4;
        return (struct entries){keys + sizeof head + head[1] * width, head[4], 3};
    }
    /* Without a GIL, a lock among the small fields moves nothing. */
    unsigned index_bits = head[1] >> 8 & 0x3f, kind = head[1] >> 16 & 0xff;
    return (struct entries){keys + 32 + (1ULL << index_bits), head[3], kind == 0 ? 3 : 2};
}

/* Gives the value of the first entry of the type's own dictionary that `fits`, or 0. */
static uint64_t find_entry(uint64_t type, bool (*fits)(uint64_t key, uint64_t value, void *data),
                           void *data)
{
    struct entries entries = entries_of(type);
    uint64_t window[3 * WINDOW_ENTRIES];
    for (uint64_t done = 0; done < entries.count && done < ENTRIES_MAX; done += WINDOW_ENTRIES) {
        uint64_t left = entries.count - done;
        size_t words = (left < WINDOW_ENTRIES ? left : WINDOW_ENTRIES) * entries.words;
        if (safe_read(entries.start + 8 * done * entries.words, window, 8 * words) != 8 * words)
            break;
        for (size_t end = entries.words; end <= words; end += entries.words)
            if (window[end - 2] && fits(window[end - 2], window[end - 1], data))
                return window[end - 1];
    }
    return 0;
}

static bool is_module_entry(uint64_t key, uint64_t value, void *data)
{
    (void)value, (void)data;
    char text[24];
    return python_string_read(key, text, sizeof text) && strcmp(text, "__module__") == 0;
}

bool python_type_module(uint64_t type, char *text, size_t size)
{
    uint64_t module = find_entry(type, is_module_entry, NULL);
    return python_has_type(module, "str") && python_string_read(module, text, size);
}

struct wanted {
    uint64_t value, key;
};

static bool has_value(uint64_t key, uint64_t value, void *data)
{
    struct wanted *wanted = data;
    wanted->key = key;
    return value == wanted->value;
}

bool python_attribute_name(uint64_t type, uint64_t value, char *text, size_t size)
{
    uint64_t bases = field(type, TYPE_BASES_IN_ORDER), count = field(bases, 0);
    /* From 3.14 a tuple keeps its hash ahead of its items. */
    unsigned items = python.layout.minor >= 14 ? 16 : 8;
    struct wanted wanted = {.value = value};
    for (unsigned i = 0; i < count && i < BASES_MAX; i++)
        if (find_entry(field(bases, items + 8 * i), has_value, &wanted))
            return python_string_read(wanted.key, text, size);
    return false;
}

uint64_t python_method_function(uint64_t method, uint64_t self)
{
    return self && field(method, METHOD_SELF) == self && python_has_type(method, "method")
               ? field(method, METHOD_FUNCTION)
               : 0;
}

bool python_function_name(uint64_t function, char *text, size_t size)
{
    return python_has_type(function, "function") &&
           python_string_read(field(function, FUNCTION_NAME), text, size);
}

bool python_set_finalizer(uint64_t type, void (*finalize)(void *object))
{
    uint64_t slot = type + python.layout.header + TYPE_FINALIZER, current;
    if (!python_safe_read_word(slot, &current) || (current && current != (uint64_t)finalize))
        return false;
    STORE(*(uint64_t *)slot, (uint64_t)finalize);
    return true;
}
