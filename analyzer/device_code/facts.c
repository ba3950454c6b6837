#include "analyzer/device_code/facts.h"

#include <errno.h>
#include <inttypes.h>

#include "common/json.h"
#include "common/read_file.h"
#include "common/sorted.h"

struct kernel_code *kernel_code_create(struct arena *arena, const char *symbol)
{
    struct kernel_code *code = ARENA_NEW(arena, struct kernel_code);
    *code = (struct kernel_code){.symbol = arena_text(arena, symbol),
                                 .functions = arena_list(arena),
                                 .lines = arena_list(arena),
                                 .calls = arena_list(arena),
                                 .accesses = arena_list(arena),
                                 .parameters = arena_list(arena)};
    return code;
}

/* A kernel's own copies of functions lie inside it. */
const struct code_function *kernel_code_function(const struct kernel_code *code, uint64_t address)
{
    const struct code_function *innermost = NULL;
    FOR_EACH (const struct code_function, function, code->functions)
        if (address - function->address < function->size &&
            (!innermost || function->address > innermost->address))
            innermost = function;
    return innermost;
}

const struct code_place *kernel_code_place(const struct kernel_code *code, uint64_t address)
{
    const struct code_line *const *lines = (const struct code_line *const *)code->lines->pdata;
    guint before = COUNT_LEADING(code->lines->len, i, lines[i]->address <= address);
    return before ? lines[before - 1]->place : NULL;
}

const struct code_access *kernel_code_access(const struct kernel_code *code, uint64_t address)
{
    FOR_EACH (const struct code_access, access, code->accesses)
        if (address - access->address < MAX(access->size, 1))
            return access;
    return NULL;
}

uint64_t kernel_code_origin(const struct kernel_code *code, uint32_t offset)
{
    for (uint32_t i = 0; i < code->origin_count; i++)
        if (code->origin_offsets[i] == (offset & ~7U))
            return 2ULL << i;
    return 0;
}

uint64_t kernel_code_add_origin(struct kernel_code *code, uint32_t offset)
{
    if (!kernel_code_origin(code, offset) && code->origin_count < ORIGINS_MAX)
        code->origin_offsets[code->origin_count++] = offset & ~7U;
    uint64_t origin = kernel_code_origin(code, offset);
    return origin ? origin : ORIGIN_ANY;
}

/* A kernel has thousands of rows, so they are arrays, and refer to texts and places by number. */
struct writer {
    json_t *texts, *places;
    GHashTable *text_numbers, *place_numbers; /* which count from 1 */
};

static json_int_t text_number(struct writer *writer, const char *text)
{
    if (text && !g_hash_table_contains(writer->text_numbers, text)) {
        json_array_append_new(writer->texts, json_text(text));
        g_hash_table_insert(writer->text_numbers, (void *)text,
                            GSIZE_TO_POINTER(json_array_size(writer->texts)));
    }
    return text ? (json_int_t)GPOINTER_TO_SIZE(g_hash_table_lookup(writer->text_numbers, text)) : 0;
}

#define ADD_ROW(rows, ...)                                                                         \
    add_row(rows, (json_int_t[]){__VA_ARGS__}, G_N_ELEMENTS(((json_int_t[]){__VA_ARGS__})))

static void add_row(json_t *rows, const json_int_t *numbers, size_t count)
{
    json_t *row = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(row, json_integer(numbers[i]));
    json_array_append_new(rows, row);
}

/* Callers come first, so a reader meets no cycle. */
static json_int_t place_number(struct writer *writer, const struct code_place *innermost)
{
    const struct code_place *chain[CODE_INLINING_MAX];
    size_t depth = 0;
    for (; innermost && depth < CODE_INLINING_MAX; innermost = innermost->caller)
        chain[depth++] = innermost;
    json_int_t number = 0;
    while (depth > 0) {
        const struct code_place *place = chain[--depth];
        json_int_t function = text_number(writer, place->function);
        json_int_t file = text_number(writer, place->file);
        char *key = g_strdup_printf("%lld %lld %u %lld", function, file, place->line, number);
        size_t known = GPOINTER_TO_SIZE(g_hash_table_lookup(writer->place_numbers, key));
        if (!known)
            ADD_ROW(writer->places, function, file, place->line, number);
        known = known ? known : json_array_size(writer->places);
        g_hash_table_insert(writer->place_numbers, key, GSIZE_TO_POINTER(known));
        number = (json_int_t)known;
    }
    return number;
}

static void add_lines(struct writer *writer, json_t *rows, const GPtrArray *lines)
{
    json_int_t previous = 0;
    FOR_EACH (const struct code_line, line, lines) {
        json_int_t place = place_number(writer, line->place);
        if (place != previous)
            ADD_ROW(rows, line->address, place);
        previous = place;
    }
}

json_t *kernel_code_to_json(const struct kernel_code *code)
{
    json_t *json = json_pack("{so sI sI sb sb sb}", "symbol", json_text(code->symbol),
                             "static_shared", (json_int_t)code->static_shared, "reserved_shared",
                             (json_int_t)code->reserved_shared, "all_accesses",
                             code->has_all_accesses, "hidden_parameters",
                             code->has_hidden_parameters, "never_asserts", code->never_asserts);
    g_autoptr(GHashTable) texts = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct writer writer = {json_add_array(json, "texts"), json_add_array(json, "places"), texts,
                            places};

    json_t *rows = json_add_array(json, "origins");
    for (uint32_t i = 0; i < code->origin_count; i++)
        ADD_ROW(rows, code->origin_offsets[i]);
    rows = json_add_array(json, "functions");
    FOR_EACH (const struct code_function, function, code->functions)
        ADD_ROW(rows, text_number(&writer, function->symbol), function->address, function->size,
                function->frame_size);
    add_lines(&writer, json_add_array(json, "lines"), code->lines);
    rows = json_add_array(json, "calls");
    FOR_EACH (const struct code_call, call, code->calls)
        ADD_ROW(rows, call->address, call->target);
    rows = json_add_array(json, "accesses");
    FOR_EACH (const struct code_access, access, code->accesses)
        ADD_ROW(rows, access->address, text_number(&writer, access->opcode), access->action,
                access->space, access->copy, access->width, access->origins,
                place_number(&writer, access->place), access->size);
    rows = json_add_array(json, "parameters");
    FOR_EACH (const struct code_parameter, parameter, code->parameters)
        ADD_ROW(rows, text_number(&writer, parameter->name), text_number(&writer, parameter->type));
    return json;
}

static uint64_t cell(const json_t *row, size_t column)
{
    return (uint64_t)json_integer_value(json_array_get(row, column));
}

static const void *numbered(const GPtrArray *list, uint64_t number)
{
    return number && number <= list->len ? list->pdata[number - 1] : NULL;
}

static const char *text_or_empty(const GPtrArray *texts, uint64_t number)
{
    const char *text = numbered(texts, number);
    return text ? text : "";
}

#define FOR_EACH_ROW(name) json_array_foreach (json_object_get(json, name), i, row)

struct kernel_code *kernel_code_from_json(struct arena *arena, const json_t *json)
{
    struct kernel_code *code = kernel_code_create(arena, json_text_at(json, "symbol"));
    code->static_shared = (uint32_t)json_integer_value(json_object_get(json, "static_shared"));
    code->reserved_shared = (uint32_t)json_integer_value(json_object_get(json, "reserved_shared"));
    code->has_all_accesses = json_is_true(json_object_get(json, "all_accesses"));
    code->never_asserts = json_is_true(json_object_get(json, "never_asserts"));
    code->has_hidden_parameters = json_is_true(json_object_get(json, "hidden_parameters"));

    g_autoptr(GPtrArray) texts = g_ptr_array_new(), places = g_ptr_array_new();
    size_t i;
    const json_t *row;
    FOR_EACH_ROW("texts")
    g_ptr_array_add(texts,
                    (void *)arena_text(arena, json_is_string(row) ? json_string_value(row) : ""));
    FOR_EACH_ROW("places")
    CODE_ADD(arena, places, struct code_place, numbered(texts, cell(row, 0)),
             text_or_empty(texts, cell(row, 1)), cell(row, 2), numbered(places, cell(row, 3)));
    FOR_EACH_ROW("origins")
    if (code->origin_count < ORIGINS_MAX)
        code->origin_offsets[code->origin_count++] = cell(row, 0);
    FOR_EACH_ROW("functions")
    CODE_ADD(arena, code->functions, struct code_function, text_or_empty(texts, cell(row, 0)),
             cell(row, 1), cell(row, 2), cell(row, 3));
    FOR_EACH_ROW("lines")
    CODE_ADD(arena, code->lines, struct code_line, cell(row, 0), numbered(places, cell(row, 1)));
    FOR_EACH_ROW("calls")
    CODE_ADD(arena, code->calls, struct code_call, cell(row, 0), cell(row, 1));
    FOR_EACH_ROW("accesses")
    CODE_ADD(arena, code->accesses, struct code_access, cell(row, 0),
             text_or_empty(texts, cell(row, 1)), MIN(cell(row, 2), CODE_TRAPS),
             MIN(cell(row, 3), SPACE_NONE), MIN(cell(row, 4), COPY_TENSOR), cell(row, 5),
             cell(row, 6), numbered(places, cell(row, 7)), cell(row, 8));
    FOR_EACH_ROW("parameters")
    CODE_ADD(arena, code->parameters, struct code_parameter, numbered(texts, cell(row, 0)),
             numbered(texts, cell(row, 1)));
    return code;
}

char *device_code_key(uint64_t process, uint32_t kernel)
{
    return g_strdup_printf("%016" PRIx64 " %u", process, kernel);
}

GHashTable *device_code_load(struct arena *arena, const char *path)
{
    json_t *kernels = read_json(path, NULL), *kernel;
    bool is_sound = kernels ? json_is_object(kernels) : errno == ENOENT;
    GHashTable *loaded = is_sound ? arena_table(arena, g_str_hash, g_str_equal) : NULL;
    const char *key;
    json_object_foreach(kernels, key, kernel) g_hash_table_insert(
        loaded, (void *)arena_text(arena, key), kernel_code_from_json(arena, kernel));
    json_decref(kernels);
    return loaded;
}

const struct kernel_code *device_code_find(GHashTable *loaded, uint64_t process, uint32_t kernel)
{
    g_autofree char *key = device_code_key(process, kernel);
    return loaded ? g_hash_table_lookup(loaded, key) : NULL;
}
