#include "analyzer/model/torch_frames.h"

#include <string.h>

#include "common/text.h"

static const char *after_prefix(const char *text, const char *prefix)
{
    return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

static bool remove_suffix(char *name, const char *suffix)
{
    bool found = strlen(name) > strlen(suffix) && g_str_has_suffix(name, suffix);
    if (found)
        name[strlen(name) - strlen(suffix)] = 0;
    return found;
}

/* A symbol has the overload too, as in add_Tensor and softmax_int. One that is not known stays. */
static void remove_overload(char *name)
{
    static const char *const overloads[] = {
        "_dim_max", "_dim_min", "_dim",    "_dims",       "_correction", "_memory_format",
        "_int",     "_float",   "_device", "_dtype",      "_generator",  "_dtype_layout",
        "_self",    "_other",   "_src",    "_value",      "_two",        "_tensor_lr",
        "_vec",     "_output",  "_stable", "_start",      "_start_step", "_padding_idx",
        "_msg",     "_sizes",   "_from",   "_using_ints", "_grad_input", "_result",
    };
    for (char *at = name + 1; *at; at++)
        if (at[0] == '_' && g_ascii_isupper(at[1]))
            at[0] = at[1] = 0;
    remove_suffix(name, "_out");
    static const char *const whole[] = {"_along_dim", "_except_dim",     "unique_dim",
                                        "_with_",     "_grid_generator", "_copy_from"};
    if (HAS_ANY_PART(name, whole))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(overloads) && !remove_suffix(name, overloads[i]); i++)
        continue;
    remove_suffix(name, "_dim");
}

static char *operator_of(const struct frame *frame)
{
    const char *rest = after_prefix(frame->function, "at::_ops::");
    if (!rest || !*rest)
        return NULL;
    char *name = g_strndup(rest, strcspn(rest, ":"));
    remove_overload(name);
    return name;
}

static char *node_of(const struct frame *frame)
{
    const char *name = after_prefix(frame->function, "torch::autograd::");
    if (!name || !g_str_has_suffix(name, "::apply"))
        return NULL;
    const char *custom = after_prefix(name, "CppNode<");
    const char *generated = after_prefix(name, "generated::");
    name = custom ? custom : generated ? generated : name;
    size_t length = strlen(name) - MIN(strlen(name), strlen("::apply") + (custom != NULL));
    /* Function<T>::apply is the forward of a function written in C++. */
    if (!length || (!custom && memchr(name, '<', length)))
        return NULL;
    return g_strdup_printf("%.*s%s", (int)length, name, custom ? "Backward" : "");
}

char *torch_operator(const GPtrArray *frames)
{
    g_autofree char *outermost = NULL;
    FOR_EACH (const struct frame, frame, frames) {
        g_autofree char *node = node_of(frame);
        if (frame->is_script || node)
            break;
        char *name = operator_of(frame);
        if (name) {
            g_free(outermost);
            outermost = name;
        }
    }
    return outermost ? g_strconcat("aten::", outermost, NULL) : NULL;
}

/* PyTorch names the node of an autograd.Function after its class. */
static char *python_node(const GPtrArray *frames)
{
    FOR_EACH (const struct frame, frame, frames) {
        const char *name = frame->qualified;
        if (!name || !g_str_has_suffix(name, ".backward") ||
            g_str_has_suffix(frame->file, "/torch/_tensor.py") || frame->of_main)
            continue;
        g_autofree char *class = g_strndup(name, strlen(name) - strlen(".backward"));
        const char *dot = strrchr(class, '.');
        return g_strconcat(dot ? dot + 1 : class, "Backward", NULL);
    }
    return g_strdup("the node of an autograd.Function");
}

char *torch_autograd_node(const GPtrArray *frames)
{
    FOR_EACH (const struct frame, frame, frames) {
        g_autofree char *node = node_of(frame);
        if (node)
            return strcmp(node, "PyNode") == 0 ? python_node(frames) : g_steal_pointer(&node);
    }
    return NULL;
}

/* "NllLossBackward0" and "nll_loss_forward" both begin with "nllloss". */
static char *letters(const char *name, size_t length)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < length && name[i]; i++)
        if (name[i] != '_')
            g_string_append_c(text, g_ascii_tolower(name[i]));
    return g_string_free(text, FALSE);
}

bool torch_makes_node(const GPtrArray *frames, const char *node)
{
    const char *end = g_strrstr(node, "Backward");
    g_autofree char *stem = letters(node, end ? (size_t)(end - node) : strlen(node));
    bool is_custom = !end || !end[strlen("Backward")];
    static const char *const custom[] = {"THPFunction_apply", "torch::autograd::Function<"};
    FOR_EACH (const struct frame, frame, frames) {
        if (is_custom && HAS_ANY_PART(frame->function, custom))
            return true;
        const char *rest = after_prefix(frame->function, "at::_ops::");
        g_autofree char *name = rest ? letters(rest, strcspn(rest, ":")) : NULL;
        if (name && g_str_has_prefix(name, stem))
            return true;
    }
    return false;
}
