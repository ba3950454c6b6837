#include "tests/unit/fake_trace.h"

#include "analyzer/model/frames.h"
#include "common/text.h"

#define KERNEL "_ZN7kernels5scaleEPf"

static void assert_site(uint32_t stack, const char *wanted)
{
    const struct frame *site = stack_site(process_stack(fake_trace.process, stack), KERNEL);
    assert_non_null(site);
    g_autofree char *text = frame_describe(site);
    assert_string_equal(text, wanted);
}

static void the_runtime_and_stubs_are_skipped(void **state)
{
    (void)state;
    assert_site(STACK("app libcudart_static_4d8b", "app ?", "app cudaLaunchKernel",
                      "app cudaLaunchKernel<char> /opt/include/cuda_runtime.h 216",
                      "app __device_stub__ZN7kernels5scaleEPf /tmp/a.cudafe1.stub.c 14",
                      "app scale a.cu 3", "app main a.cu 41"),
                "main at a.cu:41");
    assert_site(STACK("libcudart.so.13 ?", "libcudart.so.13 __cudaLaunchKernel",
                      "app _Z34__device_stub__ZN7kernels5scaleEPfPf", "app _ZN7kernels5scaleEPf",
                      "app main"),
                "main in app");
}

static void the_users_lookalikes_are_kept(void **state)
{
    (void)state;
    assert_site(STACK("app cudaLaunchKernel", "app _ZN3ops5scaleEPf"), "ops::scale in app");
    assert_site(STACK("app cudaLaunchKernel", "app cudaRunAll a.cu 7"), "cudaRunAll at a.cu:7");
    assert_site(STACK("app scale a.c 5", "app main a.c 9"), "scale at a.c:5");
}

static void libraries_yield_to_the_user(void **state)
{
    (void)state;
    assert_site(STACK("libcublas.so.13 ?", "libcublas.so.13 cublasSgemm_v2", "app main a.c 9"),
                "main at a.c:9");
    assert_site(STACK("libcudart.so.13 cudaLaunchKernel", "libtorch_cuda.so index_select",
                      "python3.12 PyEval_EvalCode", "libc.so.6 __libc_start_main"),
                "index_select in libtorch_cuda.so");
}

static void long_names_are_demangled_and_shortened(void **state)
{
    (void)state;
    g_autoptr(GString) symbol = g_string_new("_Z6kernelI");
    for (int i = 0; i < 200; i++)
        g_string_append_printf(symbol, "7Type%03d", i);
    g_autofree char *name = demangle(g_string_append(symbol, "EvPf")->str);
    assert_true(g_str_has_suffix(name, "Type199>(float*)"));
    g_autofree char *shorter = shorten(name);
    assert_string_equal(shorter, "kernel<...>(...)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(the_runtime_and_stubs_are_skipped),
        FAKE_TRACE_TEST(the_users_lookalikes_are_kept),
        FAKE_TRACE_TEST(libraries_yield_to_the_user),
        FAKE_TRACE_TEST(long_names_are_demangled_and_shortened),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
