#include "analyzer/symbols/object_file.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <string.h>
#include <unistd.h>

#include "common/read_file.h"
#include "common/sorted.h"

#define DEBUGINFOD_VARIABLE "DEBUGINFOD_URLS"

struct function {
    uint64_t start, size;
    const char *name;
    bool global;
};

struct object_file {
    Dwfl *session;
    Dwfl_Module *module;
    GArray *functions; /* sorted, as libdw would scan the whole table for each address */
};

/* libdw's search ends on the network unless this variable is unset. */
static int find_local_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                                const char *path, const char *link, GElf_Word checksum,
                                char **found)
{
    g_autofree char *servers = g_strdup(g_getenv(DEBUGINFOD_VARIABLE));
    g_unsetenv(DEBUGINFOD_VARIABLE);
    int file = dwfl_standard_find_debuginfo(module, data, name, base, path, link, checksum, found);
    if (servers)
        g_setenv(DEBUGINFOD_VARIABLE, servers, TRUE);
    return file;
}

static int compare_functions(const void *left, const void *right)
{
    const struct function *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return a->global - b->global; /* the last alias is the one found */
}

static GArray *read_functions(Dwfl_Module *module)
{
    GArray *functions = g_array_new(FALSE, FALSE, sizeof(struct function));
    int count = dwfl_module_getsymtab(module);
    for (int i = 1; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &start, NULL, NULL, NULL);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_size ||
            symbol.st_shndx == SHN_UNDEF)
            continue;
        struct function function = {start, symbol.st_size, name,
                                    GELF_ST_BIND(symbol.st_info) != STB_LOCAL};
        g_array_append_val(functions, function);
    }
    g_array_sort(functions, compare_functions);
    return functions;
}

static bool has_build_id(Dwfl_Module *module, struct bytes wanted)
{
    const unsigned char *id;
    GElf_Addr address;
    int size = dwfl_module_build_id(module, &id, &address);
    return size <= 0 ? !wanted.count
                     : (uint32_t)size == wanted.count && memcmp(id, wanted.data, size) == 0;
}

struct object_file *object_file_create(const char *path, struct bytes build_id)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_local_debuginfo,
                                             .section_address = dwfl_offline_section_address};
    int descriptor = open_regular(path);
    if (descriptor < 0)
        return NULL;
    struct object_file *file = g_new0(struct object_file, 1);
    file->session = dwfl_begin(&callbacks);
    if (file->session)
        file->module = dwfl_report_elf(file->session, path, path, descriptor, 0, true);
    if (!file->module)
        close(descriptor);
    if (!file->module || dwfl_report_end(file->session, NULL, NULL) != 0 ||
        !has_build_id(file->module, build_id)) {
        object_file_destroy(file);
        return NULL;
    }
    file->functions = read_functions(file->module);
    return file;
}

void object_file_destroy(struct object_file *file)
{
    if (!file)
        return;
    if (file->functions)
        g_array_unref(file->functions);
    dwfl_end(file->session);
    g_free(file);
}

static const char *function_at(const struct object_file *file, uint64_t address)
{
    const struct function *functions = (const struct function *)file->functions->data;
    guint before = COUNT_LEADING(file->functions->len, i, functions[i].start <= address);
    if (!before || address - functions[before - 1].start >= functions[before - 1].size)
        return NULL;
    return functions[before - 1].name;
}

static Dwarf_Die *unit_at(Dwfl_Module *module, uint64_t address, Dwarf_Addr *bias)
{
    /* libdw gives the unit before a hole too, and clang writes no table of address ranges. */
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) == 1)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) == 1)
            return unit;
    return NULL;
}

/* Appends the functions that hold the address, innermost first. */
static bool find_scopes(Dwarf_Die *parent, Dwarf_Addr address, bool thorough, GArray *scopes)
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (dwarf_haspc(&child, address) == 1) {
            find_scopes(&child, address, false, scopes);
            if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
                g_array_append_val(scopes, child);
            return true;
        }
        if ((thorough || tag == DW_TAG_namespace) && find_scopes(&child, address, thorough, scopes))
            return true;
    }
    return false;
}

static const char *scope_name(Dwarf_Die *scope)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(scope, DW_AT_linkage_name, &attribute));
    return name ? name : dwarf_diename(scope);
}

struct line {
    const char *file;
    int number;
};

static struct line call_site(Dwarf_Die *unit, Dwarf_Die *scope)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index, number;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(scope, DW_AT_call_file, &attribute), &index) != 0 ||
        dwarf_formudata(dwarf_attr(scope, DW_AT_call_line, &attribute), &number) != 0 ||
        dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return (struct line){0};
    return (struct line){dwarf_filesrc(files, index, NULL, NULL), (int)number};
}

static const char *compiler_folder(Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
}

static void append_frame(json_t *frames, Dwarf_Die *unit, const char *symbol, struct line line)
{
    json_t *frame = json_object();
    if (symbol) {
        /* Without the compiler's ".cold" or ".isra.0", or a symbol version. */
        g_autofree char *name = g_utf8_make_valid(symbol, (gssize)strcspn(symbol, ".@"));
        json_object_set_new(frame, "symbol", json_string(name));
    }
    if (line.file) {
        g_autofree char *path = g_utf8_make_valid(line.file, -1);
        json_object_set_new(frame, "file", json_string(path));
        json_object_set_new(frame, "line", json_integer(line.number));
        const char *folder = *line.file == '/' ? NULL : compiler_folder(unit);
        if (folder && *folder == '/')
            json_object_set_new(frame, "folder", json_string(folder));
    }
    json_array_append_new(frames, frame);
}

json_t *object_file_frames(struct object_file *file, uint64_t address)
{
    json_t *frames = json_array();
    const char *symbol = function_at(file, address);
    struct line line = {0};
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = unit_at(file->module, address, &bias);
    g_autoptr(GArray) scopes = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
    if (unit) {
        Dwarf_Line *row = dwarf_getsrc_die(unit, address - bias);
        if (row && dwarf_lineno(row, &line.number) == 0)
            line.file = dwarf_linesrc(row, NULL, NULL);
        /* Only a lambda or a local class needs the walk through everything. */
        if (!find_scopes(unit, address - bias, false, scopes))
            find_scopes(unit, address - bias, true, scopes);
    }
    for (guint i = 0; i < scopes->len; i++) {
        Dwarf_Die *scope = &g_array_index(scopes, Dwarf_Die, i);
        if (dwarf_tag(scope) == DW_TAG_subprogram) {
            symbol = symbol ? symbol : scope_name(scope);
            break;
        }
        append_frame(frames, unit, scope_name(scope), line);
        line = call_site(unit, scope);
    }
    append_frame(frames, unit, symbol, line);
    return frames;
}
