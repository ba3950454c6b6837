/*
 * compiled INDEX: stores to that element of a buffer, as a program that compiles its kernel would.
 * The code's memory is reused straight after the load, and the module is unloaded before any sync.
 */
#include "tests/programs/core/support.h"

static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n"
                          ".file 1 \"copy.cu\"\n"
                          ".visible .entry copy(.param .u64 from, .param .u64 to, .param .u64 at)\n"
                          "{\n"
                          ".reg .b64 %from, %to, %at;\n.reg .b32 %value;\n"
                          ".loc 1 1 0\n"
                          "ld.param.u64 %from, [from];\nld.param.u64 %to, [to];\n"
                          "ld.param.u64 %at, [at];\n"
                          ".loc 1 3 5\n"
                          "ld.global.u32 %value, [%from];\n"
                          ".loc 1 4 5\n"
                          "st.global.u32 [%from], 0;\n"
                          ".loc 1 5 5\n"
                          "mad.lo.s64 %to, %at, 4, %to;\nst.global.u32 [%to], %value;\n"
                          "ret;\n"
                          "}\n";

int main(int argc, char **argv)
{
    long at = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    gpu_open();
    CUdeviceptr to = new_buffer(64 * MIB);
    CUmodule module;
    CUfunction copy;
    char *text = strdup(ptx);
    CHECK(cuModuleLoadData(&module, text));
    explicit_bzero(text, sizeof ptx);
    free(text);
    CHECK(cuModuleGetFunction(&copy, module, "copy"));
    CHECK(launch_with(copy, 1, 1, gpu.stream, (void *[]){&gpu.data, &to, &at}));
    NOTE(cuModuleUnload(module));
    CHECK(cuCtxSynchronize());
    return 0;
}
