#include "tests/unit/fake_trace.h"

#include "analyzer/model/torch_frames.h"
#include "analyzer/output/text.h"

#define INTERPRETER "python3.12 _PyEval_EvalFrameDefault ceval.c 1"
#define INSTALLED "/venv/lib/python3.12/site-packages/"
#define CALL INSTALLED "torch/nn/modules/module.py _call_impl"

/* Each frame is "FILE FUNCTION", outermost first. Their lines count from 1. */
static const struct stack *script(const char *const *frames)
{
    uint32_t native = STACK("libtorch_cuda.so launch", INTERPRETER), id = native + 100;
    const struct stack *stack = process_stack(fake_trace.process, native);
    uint64_t addresses[] = {stack->addresses[0].value, stack->addresses[1].value}, ids[20];
    uint32_t count = g_strv_length((char **)frames);
    for (uint32_t i = 0; i < count; i++) {
        g_auto(GStrv) words = g_strsplit(frames[i], " ", 2);
        ids[count - 1 - i] = id * 100 + i;
        ADD(script_frame, .id = id * 100 + i, .file = words[0], .function = words[1],
            .line = i + 1);
    }
    ADD(stack, .id = id, .frames = {addresses, 2}, .script = {ids, count});
    trace_finish(fake_trace.trace);
    return process_stack(fake_trace.process, id);
}
#define SCRIPT(...) script((const char *[]){__VA_ARGS__, NULL})

static void assert_prints(const struct stack *stack, unsigned limit, const char *wanted)
{
    g_autoptr(GString) text = g_string_new(NULL);
    FILE *out = text_open(text);
    text_put_traceback(out, &(struct report){0}, stack, NULL, limit);
    fclose(out);
    g_string_replace(text, TRACEBACK_INDENT, "", 0);
    assert_string_equal(g_strdelimit(text->str, "\n", ';'), wanted);
}

static void a_training_loop_is_folded_and_an_installed_model_is_not(void **state)
{
    (void)state;
    assert_prints(SCRIPT("/me/train.py main", INSTALLED "hub/trainer.py train",
                         "/usr/lib/python3.12/contextlib.py inner", CALL,
                         INSTALLED "hub/gpt.py forward", INSTALLED "hub/utils.py wrapper",
                         INSTALLED "hub/gpt.py attend", CALL,
                         INSTALLED "torch/nn/modules/linear.py forward"),
                  8, "train.py:1 in main;gpt.py:5 in forward;gpt.py:7 in attend;");
    assert_prints(SCRIPT("/me/train.py main", INSTALLED "loops/fit.py run", "/me/train.py step"), 8,
                  "train.py:1 in main;train.py:3 in step;");
    assert_prints(SCRIPT("/venv/bin/runner main", INSTALLED "runner/a.py run", "/me/t.py check"), 8,
                  "t.py:3 in check;");
}

static void the_text_of_a_command_is_the_users_unless_it_starts_a_worker(void **state)
{
    (void)state;
    assert_prints(SCRIPT("<string> main", "/me/gpu.py poke"), 8,
                  "<string>:1 in main;gpu.py:2 in poke;");
    assert_prints(SCRIPT("<string> main", "/usr/lib/python3.12/multiprocessing/spawn.py run",
                         "/me/gpu.py poke"),
                  8, "gpu.py:3 in poke;");
    assert_prints(SCRIPT("/me/a.py main", "<string> __init__", "/me/gpu.py poke"), 8,
                  "a.py:1 in main;gpu.py:3 in poke;");
}

static void a_library_that_does_the_work_keeps_its_last_lines(void **state)
{
    (void)state;
    assert_prints(SCRIPT("/me/ask.py main", INSTALLED "hub/a.py generate",
                         INSTALLED "hub/b.py sample", INSTALLED "hub/c.py penalise"),
                  8, "ask.py:1 in main;b.py:3 in sample;c.py:4 in penalise;");
    assert_prints(SCRIPT(INSTALLED "torch/optim/adam.py step"), 8, "adam.py:1 in step;");
}

static void a_deep_stack_keeps_the_users_line_and_the_innermost(void **state)
{
    (void)state;
#define LAYER INSTALLED "hub/gpt.py forward"
    const struct stack *stack =
        SCRIPT("/me/a.py main", "/me/a.py step", LAYER, LAYER, LAYER, LAYER, LAYER, LAYER);
    assert_prints(stack, 4, "a.py:2 in step;... 4 more;gpt.py:7 in forward;gpt.py:8 in forward;");
    assert_prints(NULL, 4, "");
}

static void a_note_has_its_stack_under_it(void **state)
{
    (void)state;
    ADD(error, .id = 1, .call = "cuMemcpyHtoD", .code = 1);
    fake_trace.trace->exit_code = 1;
    const struct stack *stack = SCRIPT("/me/a.py load");
    struct finding *finding = fake_trace_report()->findings->pdata[0];
    g_ptr_array_set_size(finding->notes, 0);
    finding_note(finding, "before");
    finding_note_stack(finding, stack, "made at");
    assert_contains(fake_trace_text(), "  note: before\n  note: made at\n      a.py:1 in load\n");
    assert_contains(fake_trace_json(), "\"note\": 1,");
}

static void assert_names(char *(*name_of)(const GPtrArray *), const char *inner, const char *outer,
                         const char *wanted)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    g_ptr_array_add(frames, &(struct frame){.function = inner, .file = ""});
    g_ptr_array_add(frames, &(struct frame){.function = outer, .file = ""});
    g_autofree char *name = name_of(frames);
    assert_string_equal(name ? name : "", wanted);
}

static void the_operator_is_the_outermost_and_has_no_overload(void **state)
{
    (void)state;
    static const char *const names[][2] = {
        {"at::_ops::embedding::call", "aten::embedding"},
        {"at::_ops::add__Tensor::redispatch", "aten::add_"},
        {"at::_ops::sum_dim_IntList::call", "aten::sum"},
        {"at::_ops::log_softmax_int::call", "aten::log_softmax"},
        {"at::_ops::_to_copy::call", "aten::_to_copy"},
        {"at::_ops::take_along_dim::call", "aten::take_along_dim"},
        {"main", "aten::index_select"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_names(torch_operator, "at::_ops::index_select::call", names[i][0], names[i][1]);
}

static void a_node_is_named_as_its_grad_fn(void **state)
{
    (void)state;
    assert_names(torch_autograd_node, "torch::autograd::generated::MmBackward0::apply",
                 "torch::autograd::CopySlices::apply", "MmBackward0");
    assert_names(torch_autograd_node, "f", "torch::autograd::CppNode<Scan>::apply", "ScanBackward");
    assert_names(torch_autograd_node, "f", "torch::autograd::Function<Scan>::apply", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FAKE_TRACE_TEST(a_training_loop_is_folded_and_an_installed_model_is_not),
        FAKE_TRACE_TEST(the_text_of_a_command_is_the_users_unless_it_starts_a_worker),
        FAKE_TRACE_TEST(a_library_that_does_the_work_keeps_its_last_lines),
        FAKE_TRACE_TEST(a_deep_stack_keeps_the_users_line_and_the_innermost),
        FAKE_TRACE_TEST(a_note_has_its_stack_under_it),
        cmocka_unit_test(the_operator_is_the_outermost_and_has_no_overload),
        cmocka_unit_test(a_node_is_named_as_its_grad_fn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
