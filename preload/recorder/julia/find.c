/* Recognises Julia's runtime, which is never unloaded. It comes in two libraries. */
#include <stdio.h>
#include <string.h>

#include "preload/recorder/julia/julia.h"

#define OLDEST_MINOR 10
#define NEWEST_MINOR 12

struct julia_runtime julia_runtime;

#define FIND(variable, name) (variable = (__typeof__(variable))object_address_of(object, name))

static bool find_runtime(const struct object *object, struct julia_runtime *found)
{
    return found->minor >= OLDEST_MINOR && found->minor <= NEWEST_MINOR &&
           FIND(found->gc_stack, "ijl_get_pgcstack") && FIND(found->top_line, "jl_lineno") &&
           FIND(found->top_file, "jl_filename") &&
           (found->minor < 12 || (FIND(found->locate, "jl_uncompress1_codeloc") &&
                                  FIND(found->file_of, "jl_debuginfo_file")));
}

void julia_examine(const struct object *object)
{
    /* An application that was compiled ahead of time may lack this one. */
    if (strstr(object->soname, "libjulia-codegen") == object->soname)
        FIND(julia_runtime.describe, "jl_getFunctionInfo_impl");
    if (strstr(object->soname, "libjulia-internal") != object->soname || LOAD(julia_runtime.found))
        return;
    int (*major)(void), (*minor)(void);
    char version[32] = "";
    if (FIND(major, "ijl_ver_major") && FIND(minor, "ijl_ver_minor")) {
        snprintf(version, sizeof version, "%d.%d", major(), minor());
        julia_runtime.minor = major() == 1 ? minor() : 0;
    }
    if (find_runtime(object, &julia_runtime))
        STORE(julia_runtime.found, true);
    else
        EMIT(unknown_interpreter, .name = "Julia", .version = version);
}
