#include "analyzer/read/ctf/babeltrace.h"

#include <unistd.h>

#include "analyzer/read/ctf/decoder.h"

#define BUNDLED_PLUGINS "../lib/cutrace/babeltrace2"

static const bt_component_class_source *source_class;
static const bt_component_class_filter *muxer_class;

struct reading {
    struct decoder *decoder;
    event_handler *handle;
    void *data;
};

/* The innermost cause says what was wrong. */
static char *take_error(void)
{
    const bt_error *error = bt_current_thread_take_error();
    if (!error)
        return g_strdup("Babeltrace gave no reason");
    const char *message = bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0));
    /* The rest is the scratch folder, or a dump of Babeltrace's own objects. */
    const char *path = strstr(message, " for `");
    char *text = g_strndup(message, path ? (size_t)(path - message) : strcspn(message, ":\n"));
    bt_error_release(error);
    return text;
}

static char *plugin_folder(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *bin = g_path_get_dirname(self ? self : "/");
    g_autofree char *bundled = g_build_filename(bin, BUNDLED_PLUGINS, NULL);
    return g_strdup(g_file_test(bundled, G_FILE_TEST_IS_DIR) ? bundled : SYSTEM_PLUGINS);
}

/* By file, because a search would also run Python plug-ins. The plug-in stays loaded. */
static const bt_plugin *load_plugin(const char *name, char **error)
{
    g_autofree char *folder = plugin_folder();
    g_autofree char *path = g_strdup_printf("%s/babeltrace-plugin-%s.so", folder, name);
    const bt_plugin_set *set = NULL;
    if (access(path, R_OK) != 0) {
        *error = g_strdup_printf("cannot read Babeltrace's plug-in %s", path);
        return NULL;
    }
    if (bt_plugin_find_all_from_file(path, BT_TRUE, &set) !=
        BT_PLUGIN_FIND_ALL_FROM_FILE_STATUS_OK) {
        g_autofree char *cause = take_error();
        *error = g_strdup_printf("cannot load Babeltrace's plug-in %s: %s", path, cause);
        return NULL;
    }
    const bt_plugin *plugin = bt_plugin_set_borrow_plugin_by_index_const(set, 0);
    bt_plugin_get_ref(plugin);
    bt_plugin_set_put_ref(set);
    return plugin;
}

char *ctf_library_version(void)
{
    return g_strdup_printf("%u.%u.%u", bt_version_get_major(), bt_version_get_minor(),
                           bt_version_get_patch());
}

bool ctf_load_plugins(char **error)
{
    static const bt_plugin *ctf, *utils;
    if ((!ctf && !(ctf = load_plugin("ctf", error))) ||
        (!utils && !(utils = load_plugin("utils", error))))
        return false;
    source_class = bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs");
    muxer_class = bt_plugin_borrow_filter_component_class_by_name_const(utils, "muxer");
    if (!source_class || !muxer_class)
        *error = g_strdup("Babeltrace's plug-ins lack ctf.fs or utils.muxer");
    return source_class && muxer_class;
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
                                                                  void *data)
{
    struct reading *reading = data;
    bt_message_array_const messages;
    uint64_t count;
    switch (bt_message_iterator_next(iterator, &messages, &count)) {
    case BT_MESSAGE_ITERATOR_NEXT_STATUS_OK:
        break;
    case BT_MESSAGE_ITERATOR_NEXT_STATUS_END:
        return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END;
    default:
        return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR;
    }
    for (uint64_t i = 0; i < count; i++) {
        struct event event;
        if (bt_message_get_type(messages[i]) == BT_MESSAGE_TYPE_EVENT) {
            decoder_read(reading->decoder, messages[i], &event);
            reading->handle(&event, reading->data);
        }
        bt_message_put_ref(messages[i]);
    }
    return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
}

static bool add_source(bt_graph *graph, const char *folder, const bt_component_filter *muxer)
{
    bt_value *parameters = bt_value_map_create(), *inputs;
    const bt_component_source *source = NULL;
    bool ok = parameters && !bt_value_map_insert_empty_array_entry(parameters, "inputs", &inputs) &&
              !bt_value_array_append_string_element(inputs, folder) &&
              !bt_graph_add_source_component(graph, source_class, folder, parameters,
                                             BT_LOGGING_LEVEL_NONE, &source);
    bt_value_put_ref(parameters);
    for (uint64_t i = 0; ok && i < bt_component_source_get_output_port_count(source); i++) {
        /* The muxer grows a new port whenever its last is taken. */
        uint64_t spare = bt_component_filter_get_input_port_count(muxer) - 1;
        ok = !bt_graph_connect_ports(
            graph, bt_component_source_borrow_output_port_by_index_const(source, i),
            bt_component_filter_borrow_input_port_by_index_const(muxer, spare), NULL);
    }
    return ok;
}

bool ctf_read(const GPtrArray *folders, event_handler *handle, void *data, char **error)
{
    struct reading reading = {decoder_create(), handle, data};
    const bt_component_filter *muxer = NULL;
    const bt_component_sink *sink = NULL;
    bt_graph *graph = bt_graph_create(0);
    bool ok = graph && !bt_graph_add_filter_component(graph, muxer_class, "muxer", NULL,
                                                      BT_LOGGING_LEVEL_NONE, &muxer);
    FOR_EACH (const char, folder, folders)
        ok = ok && add_source(graph, folder, muxer);
    ok = ok &&
         !bt_graph_add_simple_sink_component(graph, "sink", NULL, consume, NULL, &reading, &sink) &&
         !bt_graph_connect_ports(
             graph, bt_component_filter_borrow_output_port_by_index_const(muxer, 0),
             bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL) &&
         bt_graph_run(graph) == BT_GRAPH_RUN_STATUS_OK;
    /* Half an event ends a stream with success, but leaves an error on which the next call aborts.
     */
    const bt_error *left_over = bt_current_thread_take_error();
    if (left_over)
        bt_current_thread_move_error(left_over);
    ok = ok && !left_over;
    if (!ok)
        *error = take_error();
    bt_graph_put_ref(graph);
    decoder_destroy(reading.decoder);
    return ok;
}
