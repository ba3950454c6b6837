#include "analyzer/model/signature.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { DOUBLE_DIGITS = 17 };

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

const struct parameter *signature_read(struct arena *arena, const char *demangled,
                                       struct words layout)
{
    struct parameter *parameters =
        arena_adopt(arena, g_new0(struct parameter, layout.count + 1), g_free);
    const GPtrArray *types = split_parameters(arena, demangled);
    bool fits = types->len == layout.count;
    lay_out(parameters, layout);
    for (uint32_t i = 0; fits && i < layout.count; i++)
        fits = classify(&parameters[i], types->pdata[i]);
    if (!fits)
        lay_out(parameters, layout);
    return parameters;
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
