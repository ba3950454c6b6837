#include "analyzer/model/signature.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { DOUBLE_DIGITS = 17, DIMENSIONS_MAX = 32, TRITON_HIDDEN_MAX = 2 };

static const struct known_type {
    const char *name;
    enum type_kind kind;
    uint32_t size;
} known_types[] = {
    {"bool", TYPE_BOOL, 1},
    {"char", TYPE_SIGNED, 1},
    {"signed char", TYPE_SIGNED, 1},
    {"unsigned char", TYPE_UNSIGNED, 1},
    {"short", TYPE_SIGNED, 2},
    {"unsigned short", TYPE_UNSIGNED, 2},
    {"int", TYPE_SIGNED, 4},
    {"unsigned int", TYPE_UNSIGNED, 4},
    {"long", TYPE_SIGNED, 8},
    {"unsigned long", TYPE_UNSIGNED, 8},
    {"long long", TYPE_SIGNED, 8},
    {"unsigned long long", TYPE_UNSIGNED, 8},
    {"float", TYPE_FLOAT, 4},
    {"double", TYPE_FLOAT, 8},
    {"__half", TYPE_HALF, 2},
    {"_Float16", TYPE_HALF, 2},
    {"c10::Half", TYPE_HALF, 2},
    {"cutlass::half_t", TYPE_HALF, 2},
    {"__nv_bfloat16", TYPE_BFLOAT, 2},
    {"c10::BFloat16", TYPE_BFLOAT, 2},
    {"cutlass::bfloat16_t", TYPE_BFLOAT, 2},
    {"float2", TYPE_OPAQUE, 8},
    {"int2", TYPE_OPAQUE, 8},
    {"uint2", TYPE_OPAQUE, 8},
    {"float4", TYPE_OPAQUE, 16},
    {"int4", TYPE_OPAQUE, 16},
    {"uint4", TYPE_OPAQUE, 16},
    {"double2", TYPE_OPAQUE, 16},
    /* As source code spells them. */
    {"unsigned", TYPE_UNSIGNED, 4},
    {"size_t", TYPE_UNSIGNED, 8},
    {"std::size_t", TYPE_UNSIGNED, 8},
    {"int8_t", TYPE_SIGNED, 1},
    {"uint8_t", TYPE_UNSIGNED, 1},
    {"int16_t", TYPE_SIGNED, 2},
    {"uint16_t", TYPE_UNSIGNED, 2},
    {"int32_t", TYPE_SIGNED, 4},
    {"uint32_t", TYPE_UNSIGNED, 4},
    {"int64_t", TYPE_SIGNED, 8},
    {"uint64_t", TYPE_UNSIGNED, 8},
    {"half", TYPE_HALF, 2},
    /* Triton's, whose integers do not say whether they are signed. */
    {"i1", TYPE_BOOL, 1},
    {"i8", TYPE_SIGNED, 1},
    {"i16", TYPE_SIGNED, 2},
    {"i32", TYPE_SIGNED, 4},
    {"i64", TYPE_SIGNED, 8},
    {"f8E4M3FN", TYPE_OPAQUE, 1},
    {"f8E5M2", TYPE_OPAQUE, 1},
    {"f16", TYPE_HALF, 2},
    {"bf16", TYPE_BFLOAT, 2},
    {"f32", TYPE_FLOAT, 4},
    {"f64", TYPE_FLOAT, 8},
};

static const struct known_type *find_type(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(known_types); i++)
        if (strcmp(known_types[i].name, name) == 0)
            return &known_types[i];
    return NULL;
}

/* Works backwards from the closing bracket, since what precedes the list can hold anything. */
static GPtrArray *split_parameters(struct arena *arena, const char *name)
{
    GPtrArray *types = arena_list(arena);
    if (!g_str_has_suffix(name, ")"))
        return types;
    size_t end = strlen(name) - 1;
    int depth = 0;
    for (size_t at = end; at-- > 0 && depth >= 0;) {
        depth += (strchr(")>}]", name[at]) != NULL) - (strchr("(<{[", name[at]) != NULL);
        if (depth < 0 || (depth == 0 && name[at] == ',')) {
            char *type = g_strstrip(g_strndup(name + at + 1, end - at - 1));
            g_ptr_array_insert(types, 0, arena_adopt(arena, type, g_free));
            end = at;
        }
    }
    return types;
}

static bool drop_suffix(char *text, const char *suffix)
{
    bool has = g_str_has_suffix(text, suffix);
    if (has)
        text[strlen(text) - strlen(suffix)] = 0;
    return has;
}

static void drop_qualifiers(char *type)
{
    while (drop_suffix(type, " const") || drop_suffix(type, " volatile") ||
           drop_suffix(type, " restrict"))
        continue;
}

/* False if the type cannot have the parameter's size. */
static bool classify(struct parameter *parameter, const char *type)
{
    g_autofree char *bare = g_strdup(type);
    parameter->type = type;
    drop_qualifiers(bare);
    if (g_str_has_suffix(bare, ")") && strstr(bare, "(*)(")) {
        parameter->kind = TYPE_FUNCTION;
    } else if (g_str_has_suffix(bare, "]") && strstr(bare, "(*) [")) {
        parameter->kind = TYPE_POINTER;
    } else if (drop_suffix(bare, "*") || drop_suffix(bare, "&")) {
        drop_qualifiers(bare);
        const struct known_type *target = find_type(bare);
        parameter->kind = TYPE_POINTER;
        parameter->alignment = target ? target->size : 0;
    } else {
        const struct known_type *known = find_type(bare);
        parameter->kind = known ? known->kind : TYPE_OPAQUE;
        return !known || known->size == parameter->size;
    }
    return parameter->size == sizeof(uint64_t);
}

static void lay_out(struct parameter *parameters, struct words layout)
{
    for (uint32_t i = 0; i < layout.count; i++)
        parameters[i] = (struct parameter){.offset = (uint32_t)(layout.data[i] >> 32),
                                           .size = (uint32_t)layout.data[i]};
}

static void declare(GArray *declared, const char *type, const char *name, bool hidden)
{
    struct parameter parameter = {.type = type, .name = name, .hidden = hidden};
    g_array_append_val(declared, parameter);
}

/* Numba passes an "Array<float, 2, C, mutable, aligned>" as its members, one by one. */
static bool declare_array(struct arena *arena, GArray *declared, const char *type, const char *name)
{
    const char *comma = type && g_str_has_prefix(type, "Array<") ? strchr(type, ',') : NULL;
    uint64_t dimensions = comma ? g_ascii_strtoull(comma + 1, NULL, 10) : 0;
    if (!comma || dimensions > DIMENSIONS_MAX || !g_str_has_suffix(type, "aligned>"))
        return false;
    const char *element = type + strlen("Array<");
    for (int i = 0; i < 4; i++) /* its owner, its Python object, its count and its element size */
        declare(declared, "long", NULL, true);
    declare(declared, arena_printf(arena, "%.*s*", (int)(comma - element), element), name, false);
    for (unsigned i = 0; i < dimensions; i++)
        declare(declared, "long", name ? arena_printf(arena, "%s.shape[%u]", name, i) : NULL,
                false);
    for (unsigned i = 0; i < dimensions; i++)
        declare(declared, "long", NULL, true); /* its strides */
    return true;
}

/* The parameters as the kernel's name and its code list them, without their layout. */
static GArray *list_declared(struct arena *arena, const char *demangled, uint32_t count,
                             const struct kernel_code *code)
{
    GArray *declared = g_array_new(FALSE, FALSE, sizeof(struct parameter));
    const GPtrArray *types = split_parameters(arena, demangled);
    const GPtrArray *known =
        code && (!types->len || types->len == code->parameters->len) ? code->parameters : NULL;
    for (guint i = 0; i < (known ? known->len : types->len); i++) {
        const struct code_parameter *each = known ? known->pdata[i] : &(struct code_parameter){0};
        const char *type = types->len ? types->pdata[i] : each->type;
        if (types->len == count || !declare_array(arena, declared, type, each->name))
            declare(declared, type, each->name, false);
    }
    if (known && code->has_hidden_parameters && count - declared->len <= TRITON_HIDDEN_MAX)
        while (declared->len < count)
            declare(declared, "long", NULL, true);
    return declared;
}

const struct parameter *signature_read_with(struct arena *arena, const char *demangled,
                                            struct words layout, const struct kernel_code *code)
{
    struct parameter *parameters =
        arena_adopt(arena, g_new0(struct parameter, layout.count + 1), g_free);
    g_autoptr(GArray) declared = list_declared(arena, demangled, layout.count, code);
    bool fits = declared->len == layout.count;
    lay_out(parameters, layout);
    for (uint32_t i = 0; fits && i < layout.count; i++) {
        const struct parameter *each = &g_array_index(declared, struct parameter, i);
        parameters[i].name = each->name;
        parameters[i].hidden = each->hidden;
        fits = !each->type || classify(&parameters[i], each->type);
    }
    if (!fits)
        lay_out(parameters, layout);
    return parameters;
}

const struct parameter *signature_read(struct arena *arena, const char *demangled,
                                       struct words layout)
{
    return signature_read_with(arena, demangled, layout, NULL);
}

const struct parameter *signature_of_kernel(struct arena *arena, const struct process *process,
                                            const struct event_kernel *kernel,
                                            const char *demangled)
{
    return signature_read_with(arena, demangled, kernel->layout,
                               process_kernel_code(process, kernel));
}

uint64_t parameter_bits(const struct parameter *parameter, const uint8_t *bytes)
{
    uint64_t bits = 0;
    memcpy(&bits, bytes, MIN(parameter->size, sizeof bits));
    return bits;
}

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float half_of(uint32_t bits)
{
    uint32_t sign = (bits & 0x8000) << 16, rest = (bits & 0x7fff) << 13;
    bool finite = (bits & 0x7c00) != 0x7c00;
    /* The factor is the difference between the two formats' exponent biases. */
    return finite ? float_of(sign | rest) * 0x1p112F : float_of(sign | rest | 0x7f800000);
}

/* With the fewest digits that give the same value back. */
static char *format_real(double value, bool single)
{
    for (int digits = 6;; digits++) {
        char *text = g_strdup_printf("%.*g", digits, value);
        double back = g_ascii_strtod(text, NULL);
        if (digits == DOUBLE_DIGITS || isnan(value) || (single ? (float)back : back) == value)
            return text;
        g_free(text);
    }
}

/* Without a type, a large value is more likely an address, a float or a mask than a count. */
static bool is_plain_number(const struct parameter *parameter, int64_t number)
{
    int64_t limit = parameter->size == sizeof(int64_t) ? 1LL << 44 : 1 << 28;
    return parameter->size >= sizeof(int32_t) && number > -limit && number < limit;
}

char *parameter_format(const struct parameter *parameter, uint64_t bits)
{
    unsigned unused = 64 - 8 * CLAMP(parameter->size, 1, sizeof bits);
    int64_t number = (int64_t)(bits << unused) >> unused;
    double real;
    switch (parameter->kind) {
    case TYPE_POINTER:
    case TYPE_FUNCTION:
        return bits ? g_strdup_printf("%#" PRIx64, bits) : g_strdup("null");
    case TYPE_SIGNED:
        return g_strdup_printf("%" PRId64, number);
    case TYPE_UNSIGNED:
        return g_strdup_printf("%" PRIu64, bits);
    case TYPE_BOOL:
        return g_strdup(bits ? "true" : "false");
    case TYPE_FLOAT:
        if (parameter->size == sizeof(float))
            return format_real(float_of((uint32_t)bits), true);
        memcpy(&real, &bits, sizeof real);
        return format_real(real, false);
    case TYPE_HALF:
        return g_strdup_printf("%.5g", half_of((uint32_t)bits));
    case TYPE_BFLOAT:
        return g_strdup_printf("%.4g", float_of((uint32_t)bits << 16));
    default:
        return is_plain_number(parameter, number) ? g_strdup_printf("%" PRId64, number)
                                                  : g_strdup_printf("%#" PRIx64, bits);
    }
}
