/* Triton's cache has a folder for each kernel, with its cubin and the stages that led to it. */
#include <string.h>

#include "analyzer/device_code/parameters.h"
#include "common/read_file.h"
#include "common/text.h"
#include "common/user.h"

enum { STAGE_MAX = 32 << 20, FILE_STEM_MAX = 150 };

#define NAME_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

static const char *word_at(struct arena *arena, const char *text)
{
    return arena_printf(arena, "%.*s", (int)strspn(text, NAME_LETTERS), text);
}

/* "%logits: !tt.ptr<bf16> {tt.divisibility = 16 : i32} loc("logits"(#loc))" */
static struct code_parameter read_item(struct arena *arena, const char *item)
{
    struct code_parameter parameter = {0};
    const char *type = strstr(item, ": "), *named = strstr(item, "loc(\"");
    const char *name = named ? named + strlen("loc(\"") : "";
    /* Before Triton 3.5, that is the name of a file, and the values are called %arg0 and so on. */
    if (g_str_has_prefix(name + strspn(name, NAME_LETTERS), "\"("))
        parameter.name = word_at(arena, name);
    if (!type)
        return parameter;
    type += 2;
    if (g_str_has_prefix(type, "!tt.ptr<"))
        parameter.type = arena_printf(arena, "%s*", word_at(arena, type + strlen("!tt.ptr<")));
    else if (g_str_has_prefix(type, "!tt.tensordesc<"))
        parameter.type = "CUtensorMap";
    else if (strcmp(word_at(arena, type), "i1") != 0) /* its size has changed between releases */
        parameter.type = word_at(arena, type);
    return parameter;
}

/* One argument in Python can be several here: a tuple, or a descriptor with shape and strides. */
static void name_parts(struct arena *arena, struct code_parameter *const *parts, guint count)
{
    const char *name = parts[0]->name;
    bool is_descriptor = g_strcmp0(parts[0]->type, "CUtensorMap") == 0 && count % 2;
    guint rank = count / 2;
    for (guint i = is_descriptor; i < count; i++)
        parts[i]->name = !is_descriptor ? arena_printf(arena, "%s (part %u)", name, i + 1)
                         : i <= rank    ? arena_printf(arena, "%s.shape[%u]", name, i - 1)
                                        : arena_printf(arena, "%s.strides[%u]", name, i - 1 - rank);
}

void parameters_parse_triton(struct arena *arena, const char *text, struct kernel_code *code)
{
    g_autofree char *header = g_strdup_printf("tt.func public @%s(", code->symbol);
    const char *found = strstr(text, header);
    const GPtrArray *items = found ? parameters_split(arena, found + strlen(header) - 1) : NULL;
    if (!items)
        return;
    code->has_hidden_parameters = true;
    FOR_EACH (const char, item, items) {
        struct code_parameter parameter = read_item(arena, item);
        g_ptr_array_add(code->parameters, arena_copy(arena, &parameter, sizeof parameter));
    }
    struct code_parameter *const *all = (struct code_parameter *const *)code->parameters->pdata;
    for (guint first = 0, end; first < code->parameters->len; first = end) {
        for (end = first + 1; end < code->parameters->len && all[first]->name &&
                              g_strcmp0(all[first]->name, all[end]->name) == 0;)
            end++;
        if (end - first > 1)
            name_parts(arena, all + first, end - first);
    }
}

static bool read_beside(struct arena *arena, const char *path, struct cursor cubin,
                        struct kernel_code *code)
{
    size_t size;
    g_autofree char *found = read_bounded(path, cubin.left + 4096, &size);
    if (!found || size < cubin.left || memcmp(found, cubin.at, cubin.left) != 0)
        return false;
    /* Gluon has no first stage. */
    static const char *const stages[] = {"ttir", "ttgir"};
    for (size_t i = 0; i < G_N_ELEMENTS(stages) && !code->has_hidden_parameters; i++) {
        g_autofree char *stage =
            g_strdup_printf("%.*s%s", (int)(strlen(path) - strlen("cubin")), path, stages[i]);
        g_autofree char *text = read_bounded(stage, STAGE_MAX, &size);
        parameters_parse_triton(arena, text ? text : "", code);
    }
    return true;
}

static char *cache_folder(const struct surroundings *surroundings)
{
    bool uses_triton = false;
    FOR_EACH (const char, library, surroundings->libraries)
        uses_triton |= g_str_has_prefix(file_name(library), "libtriton.");
    const char *cache = g_hash_table_lookup(surroundings->variables, "TRITON_CACHE_DIR");
    const char *home = g_hash_table_lookup(surroundings->variables, "TRITON_HOME");
    home = home ? home : g_hash_table_lookup(surroundings->variables, "HOME");
    g_autofree char *usual = g_build_filename(home ? home : user_home(), ".triton/cache", NULL);
    return uses_triton ? g_canonicalize_filename(cache ? cache : usual, surroundings->folder)
                       : NULL;
}

void parameters_from_triton(struct arena *arena, const struct surroundings *surroundings,
                            struct cursor cubin, const char *path, gint64 deadline,
                            struct kernel_code *code)
{
    if (g_str_has_prefix(code->symbol, "_Z") ||
        (g_str_has_suffix(path, ".cubin") && read_beside(arena, path, cubin, code)))
        return;
    g_autofree char *cache = cache_folder(surroundings);
    g_autoptr(GDir) folders = cache ? g_dir_open(cache, 0, NULL) : NULL;
    for (const char *folder;
         folders && g_get_monotonic_time() < deadline && (folder = g_dir_read_name(folders));) {
        g_autofree char *candidate =
            g_strdup_printf("%s/%s/%.*s.cubin", cache, folder, FILE_STEM_MAX, code->symbol);
        if (read_beside(arena, candidate, cubin, code))
            break;
    }
}
