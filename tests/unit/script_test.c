#include "tests/unit/fake_trace.h"

#include "analyzer/model/frames.h"

#define INTERPRETER "python3.12 _PyEval_EvalFrameDefault ceval.c 1"
#define TORCH "/venv/lib/python3.12/site-packages/torch/nn/functional.py"

/* Repeats a native stack with Python frames, whose lines count from 1, innermost first. */
static uint32_t with_script(uint32_t native, bool of_main, const char *const *files)
{
    const struct stack *stack = process_stack(fake_trace.process, native);
    uint64_t addresses[8], ids[8];
    uint32_t count = 0, id = native + 100;
    for (size_t i = 0; i < stack->count; i++)
        addresses[i] = stack->addresses[i].value;
    for (; files[count]; count++)
        ids[count] = id * 10 + count;
    ADD(stack, .id = id, .frames = {addresses, (uint32_t)stack->count}, .script = {ids, count},
        .script_of_main = of_main);
    for (uint32_t i = 0; i < count; i++)
        ADD(script_frame, .id = (uint32_t)ids[i], .function = "f", .file = files[i], .line = i + 1);
    return id;
}
#define FILES(...) ((const char *[]){__VA_ARGS__, NULL})

static void assert_site(uint32_t stack, const char *wanted)
{
    trace_finish(fake_trace.trace);
    g_autofree char *text = stack_describe_site(process_stack(fake_trace.process, stack), NULL);
    assert_string_equal(text, wanted);
}

static uint32_t from_torch(const char *const *files)
{
    return with_script(STACK("libtorch_cuda.so gather", INTERPRETER), false, files);
}

static void the_scripts_own_line_is_the_site(void **state)
{
    (void)state;
    assert_site(from_torch(FILES(TORCH, "/tmp/torchinductor_me/ab/cab.py", "<eval_with_key>.1",
                                 "/usr/lib/python3.12/contextlib.py", "<frozen runpy>", "<string>",
                                 "/home/me/model.py", "train.py")),
                "f at model.py:7");
    assert_site(from_torch(FILES(TORCH, "<frozen runpy>")), "f at functional.py:1");
    assert_site(from_torch(FILES(TORCH, "<string>", "<string>")), "f at <string>:2");
    assert_site(from_torch(FILES(TORCH, "<stdin>")), "f at <stdin>:2");
}

static void an_installed_application_is_told_from_its_framework(void **state)
{
    (void)state;
#define APP "/venv/lib/python3.12/site-packages/myapp/"
    assert_site(from_torch(FILES(TORCH, "/me/lib/python3-tools/app.py")), "f at app.py:2");
    assert_site(from_torch(FILES(TORCH, APP "model.py", APP "__main__.py", "<frozen runpy>")),
                "f at model.py:2");
    assert_site(from_torch(FILES(TORCH, APP "model.py", "/venv/bin/myapp")), "f at model.py:2");
    assert_site(from_torch(FILES(TORCH, APP "model.py", TORCH)), "f at model.py:2");
    assert_site(from_torch(FILES(TORCH, "/me/bin/train")), "f at train:2");
}

static void only_a_closer_extension_with_lines_is_shown_too(void **state)
{
    (void)state;
    assert_site(with_script(STACK("ext.so run ext.cu 12", INTERPRETER), false, FILES("a.py")),
                "run at ext.cu:12, under f at a.py:1");
    assert_site(with_script(STACK("ext.so run", INTERPRETER), false, FILES("a.py")), "f at a.py:1");
    assert_site(with_script(STACK("libtorch.so add", "host _PyEval_EvalFrameDefault ceval.c 1",
                                  "host main host.c 3"),
                            false, FILES("a.py")),
                "f at a.py:1");
}

static void a_report_shows_python_lines_runtime_calls_and_ranges(void **state)
{
    (void)state;
    ADD(error, .id = 1, .call = "cuStreamSynchronize", .code = 700, .runtime_call = "cudaMemcpy",
        .stack = from_torch(FILES(TORCH, "train.py")));
    ADD(snapshot, .id = 1, .code = 700, .error = 1);
    ADD(snapshot_op, .snapshot = 1, .stream = 1, .index = 1, .range = "step 4",
        .stack = with_script(STACK("libtorch_cuda.so backward"), true, FILES("train.py")));
    fake_trace_end_snapshot(1);
    assert_contains(fake_trace_text(), "      train.py:1 in f\n      (where the main thread was)\n"
                                       "  range: step 4\n");
    assert_contains(fake_trace_text(), "by cudaMemcpy at train.py:2");
    assert_contains(fake_trace_json(), "\"language\": \"python\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(the_scripts_own_line_is_the_site),
        FAKE_TRACE_TEST(an_installed_application_is_told_from_its_framework),
        FAKE_TRACE_TEST(only_a_closer_extension_with_lines_is_shown_too),
        FAKE_TRACE_TEST(a_report_shows_python_lines_runtime_calls_and_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
