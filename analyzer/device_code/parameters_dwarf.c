#include <dwarf.h>
#include <elfutils/libdw.h>

#include "analyzer/device_code/parameters.h"

enum { NAMESPACES_MAX = 16 };

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool is_kernel(Dwarf_Die *die, const char *symbol)
{
    return dwarf_tag(die) == DW_TAG_subprogram && dwarf_hasattr(die, DW_AT_low_pc) &&
           (g_strcmp0(text_of(die, DW_AT_MIPS_linkage_name), symbol) == 0 ||
            g_strcmp0(text_of(die, DW_AT_linkage_name), symbol) == 0);
}

static bool find_kernel(Dwarf_Die *unit, const char *symbol, Dwarf_Die *found)
{
    Dwarf_Die path[NAMESPACES_MAX];
    for (int depth = dwarf_child(unit, path) == 0 ? 0 : -1; depth >= 0;) {
        *found = path[depth];
        if (is_kernel(found, symbol))
            return true;
        if (dwarf_tag(found) == DW_TAG_namespace && depth + 1 < NAMESPACES_MAX &&
            dwarf_child(found, &path[depth + 1]) == 0)
            depth++;
        else
            while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
                depth--;
    }
    return false;
}

void parameters_from_dwarf(struct arena *arena, const struct sections *cubin,
                           struct kernel_code *code)
{
    if (!section_named(cubin, ".debug_info").data.left)
        return;
    Dwarf *dwarf = dwarf_begin_elf(cubin->elf, DWARF_C_READ, NULL);
    Dwarf_Die unit, kernel, child;
    bool found = false;
    for (Dwarf_CU *each = NULL;
         !found && dwarf && dwarf_get_units(dwarf, each, &each, NULL, NULL, &unit, NULL) == 0;)
        found = find_kernel(&unit, code->symbol, &kernel);
    for (bool more = found && dwarf_child(&kernel, &child) == 0; more;
         more = dwarf_siblingof(&child, &child) == 0) {
        const char *name = text_of(&child, DW_AT_name);
        if (dwarf_tag(&child) == DW_TAG_formal_parameter)
            CODE_ADD(arena, code->parameters, struct code_parameter,
                     name ? arena_text(arena, name) : NULL, NULL);
    }
    dwarf_end(dwarf);
}
