/* Calls each function of the sample library, and then one in each copy that its arguments name. */
#include <dlfcn.h>
#include <stdio.h>

#include "tests/programs/hooks/sample.h"

static void call_linked(void)
{
    void *group;
    printf("joined: %d\n", sampleJoin(&group, 4, (struct unique_id){{[0] = 11, [127] = 99}}, 3));
    struct complex scaled = sampleScale(1, 2, 3, 4, 5, 6, 7, 0.5F, (struct complex){8, 9}, 0.25);
    printf("scaled: %g %g\n", scaled.real, scaled.imaginary);
    struct extent extent = {1, 2, 4};
    printf("grown: %zu\n", sampleGrow(extent, 2.5F).depth);
    sampleAllocate(-512);
    printf("pitch: %d\n", sampleAnyPitch(extent, extent, extent, 2, 100) + sampleAnyQuiet());
}

int main(int argc, char **argv)
{
    if (argc == 1)
        call_linked();
    for (int i = 1; i < argc; i++) {
        void *copy = dlopen(argv[i] + (*argv[i] == '-'), RTLD_NOW);
        int (*serial)(void) = copy ? dlsym(copy, "sampleAnySerial") : NULL;
        Dl_info info;
        if (!serial || !dladdr((void *)serial, &info))
            return 1;
        printf("%s of %s: %d\n", info.dli_sname, info.dli_fname, serial());
        if (*argv[i] == '-')
            dlclose(copy);
    }
    return 0;
}
