/* The rules for errors that leave the context usable. */
#include "tests/unit/fake_trace.h"

enum retry { NEVER, WENT_ON, ELSEWHERE, CLOSELY, BEFORE_THE_LAST };
enum { SILENT = -1 };

static void severity_follows_what_was_lost(void **state)
{
    (void)state;
    static const struct {
        const char *call;
        int code, exit_code;
        enum retry retry;
        int severity;
    } cases[] = {
        {"cuLibraryUnload", 4, 1, NEVER, SILENT},
        {"cuGetProcAddress_v2", 1, 1, NEVER, SILENT},
        {"cuCtxGetDevice", 201, 1, NEVER, SILENT},
        {"cuModuleGetGlobal_v2", 500, 1, WENT_ON, SILENT},
        {"cuPointerGetAttribute", 1, 1, WENT_ON, SILENT},
        {"cuCtxEnablePeerAccess", 704, 1, WENT_ON, SILENT},
        {"cuDeviceGet", 101, 1, WENT_ON, SEVERITY_NOTE},
        {"cuDeviceGet", 101, 1, NEVER, SEVERITY_ERROR},
        {"cuInit", 802, 0, NEVER, SEVERITY_WARNING},
        {"cuInit", 802, 1, NEVER, SEVERITY_ERROR},
        {"cuMemCreate", 801, 0, NEVER, SEVERITY_WARNING},
        {"cuMemAlloc_v2", 1, 0, NEVER, SEVERITY_ERROR},
        {"cuMemAlloc_v2", 1, 1, ELSEWHERE, SEVERITY_WARNING},
        {"cuMemAlloc_v2", 1, 0, BEFORE_THE_LAST, SEVERITY_ERROR},
        {"cuLaunchKernel", 400, 0, ELSEWHERE, SEVERITY_ERROR},
        {"cuLaunchKernel", 400, 0, CLOSELY, SEVERITY_WARNING},
        {"cuMemcpyDtoH_v2", 1, 0, CLOSELY, SEVERITY_ERROR},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        fake_trace.trace->exit_code = cases[i].exit_code;
        ADD(error, .id = 1, .call = cases[i].call, .code = cases[i].code);
        ADD(error_count, .error = 1, .count = 2);
        if (cases[i].retry == WENT_ON)
            ADD(error_passed, .error = 1, .count = 2);
        else if (cases[i].retry != NEVER)
            ADD(retry, .error = 1, .count = cases[i].retry == BEFORE_THE_LAST ? 1 : 2,
                .same_kernel = cases[i].retry == CLOSELY);
        int severity = fake_trace_report()->findings->len
                           ? (int)fake_trace_only_finding("api-error")->severity
                           : SILENT;
        if (severity != cases[i].severity)
            fail_msg("case %zu, %s: severity %d", i, cases[i].call, severity);
        assert_int_equal(report_should_print(fake_trace.report), severity == SEVERITY_ERROR);
    }
}

static void refuse(uint32_t id, const char *code, int result, uint32_t stack)
{
    ADD(image, .id = id, .path = "/lib/solver.so", .code = code, .result = result, .stack = stack);
    ADD(error, .id = id, .call = "cuModuleLoadData", .code = result, .image = id, .stack = stack);
}

static void the_images_code_decides_the_finding(void **state)
{
    (void)state;
    static const struct {
        const char *code;
        int result;
        const char *id, *text;
    } cases[] = {
        {"sm_80", 209, "arch-mismatch", "-gencode arch=compute_90,code=sm_90"},
        {"", 209, "arch-mismatch", "could not be read"},
        {"compute_100a:8.8", 218, "arch-mismatch", "PTX for compute_100a"},
        {"compute_120:8.8", 222, "arch-mismatch", "solver.so has no code"},
        {"compute_80:8.5", 218, "compiler-rejected", "solver.so"},
        {"", 200, "api-error", "CUDA_ERROR_INVALID_IMAGE"},
        {"compute_80:8.8", 222, "ptx-too-new", "PTX ISA 8.8, which came with CUDA 12.9"},
        {"compute_80:9.9", 222, "ptx-too-new", "CUDA 12.6, and reads PTX ISA up to 8.5"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        refuse(1, cases[i].code, cases[i].result, 0);
        refuse(2, cases[i].code, cases[i].result, 0);
        assert_int_equal(fake_trace_only_finding(cases[i].id)->count, 2);
        assert_contains(fake_trace_text(), cases[i].text);
    }
}

static void help_names_the_gpu_that_fits_and_pytorchs_variable(void **state)
{
    (void)state;
    ADD(device, .ordinal = 1, .name = "A100", .uuid = "GPU-second", .major = 8);
    ADD(object, .path = "/lib/libtorch_cuda.so");
    refuse(1, "sm_80", 209, 0);
    assert_contains(fake_trace_text(), "CUDA_VISIBLE_DEVICES=GPU-second");
    assert_contains(fake_trace_text(), "TORCH_CUDA_ARCH_LIST=\"9.0\"");
}

static void only_the_same_loader_can_recover(void **state)
{
    (void)state;
    for (int same = 0; same < 2; same++) {
        fake_trace_restart();
        refuse(1, "sm_80", 209, STACK("app load a.c 1"));
        ADD(image, .id = 2, .stack = STACK(same ? "app load a.c 2" : "app other a.c 9"));
        ADD(retry, .error = 1, .count = 1);
        assert_int_equal(fake_trace_only_finding("arch-mismatch")->severity,
                         same ? SEVERITY_WARNING : SEVERITY_ERROR);
    }
}

static void look_up(uint32_t id, const char *code, uint32_t load, uint32_t lookup)
{
    ADD(image, .id = id, .path = "/lib/solver.so", .code = code, .stack = load);
    if (strcmp(code, "sm_90") != 0)
        ADD(error, .id = id, .call = "cuLibraryGetKernel", .code = 209, .image = id,
            .name = "solve", .stack = lookup);
}

static void a_loop_over_kernels_may_end_with_a_refusal(void **state)
{
    (void)state;
    static const struct {
        const char *runtime, *first; /* the call that the loop makes, and its first image */
        bool goes_on;
        int exit_code;
        enum severity severity;
    } cases[] = {
        {"app cudaFuncGetAttributes", "sm_100f", true, 0, SEVERITY_WARNING},
        {"app cudaFuncGetAttributes", "sm_100f", true, 1, SEVERITY_WARNING},
        {"app cudaFuncGetAttributes", "sm_90", false, 0, SEVERITY_WARNING},
        {"app cudaFuncGetAttributes", "sm_90", false, 1, SEVERITY_ERROR},
        {"app cudaFuncGetAttributes", "sm_100f", false, 0, SEVERITY_ERROR},
        {"app cudaLaunchKernel", "sm_100f", true, 0, SEVERITY_ERROR},
        {"app cudaLaunchKernel", "sm_90", false, 0, SEVERITY_ERROR},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        fake_trace_restart();
        fake_trace.trace->exit_code = cases[i].exit_code;
        uint32_t load = STACK(cases[i].runtime, "app start a.c 5");
        uint32_t lookup = STACK(cases[i].runtime, "app start a.c 5");
        look_up(1, cases[i].first, load, lookup);
        if (cases[i].goes_on)
            ADD(retry, .error = 1, .count = 1, .same_stack = 1);
        look_up(2, "sm_100f", load, lookup);
        ADD(exit, .launches = 3);
        if (fake_trace_only_finding("arch-mismatch")->severity != cases[i].severity)
            fail_msg("case %zu: %s", i, fake_trace_json());
        const char *title = fake_trace_only_finding("arch-mismatch")->title;
        assert_int_equal(g_str_has_prefix(title, "a kernel of solver.so"),
                         cases[i].severity == SEVERITY_WARNING);
        bool is_harmless =
            cases[i].severity == SEVERITY_WARNING && g_str_equal(cases[i].first, "sm_90");
        assert_int_equal(strstr(fake_trace_json(), "rebuild it") == NULL, is_harmless);
    }
}

static void hostile_text_reaches_no_terminal(void **state)
{
    (void)state;
    ADD(error, .id = 1, .call = "cuMemAlloc_v2", .code = 1, .args = WORDS(0x10, 64),
        .log = "a\033[2J\xff\xc2\x9b b\xc3\xa9\nReturning 2");
    assert_contains(fake_trace_text(),
                    "says: a\\x1b[2J\\xff\\xc2\\x9b b\xc3\xa9\n  note: arguments: "
                    "dptr=0x10, bytesize=64\n");
    assert_contains(fake_trace_json(), "a\\u001B[2J\\uFFFD\\u009B b\\u00E9");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(severity_follows_what_was_lost),
        FAKE_TRACE_TEST(the_images_code_decides_the_finding),
        FAKE_TRACE_TEST(help_names_the_gpu_that_fits_and_pytorchs_variable),
        FAKE_TRACE_TEST(only_the_same_loader_can_recover),
        FAKE_TRACE_TEST(a_loop_over_kernels_may_end_with_a_refusal),
        FAKE_TRACE_TEST(hostile_text_reaches_no_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
