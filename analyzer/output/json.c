/* The report for programs. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "analyzer/dump/dump.h"
#include "analyzer/findings/collective.h"
#include "analyzer/findings/fault.h"
#include "analyzer/findings/gpu.h"
#include "analyzer/findings/holders.h"
#include "analyzer/findings/report.h"
#include "analyzer/model/arguments.h"
#include "analyzer/model/job.h"
#include "analyzer/model/test_spans.h"
#include "analyzer/model/traceback.h"
#include "analyzer/output/formats.h"
#include "analyzer/output/text.h"
#include "common/json.h"
#include "common/text.h"
#include "format/api.h"

enum { SCHEMA = 1 };

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)MIN(value, INT64_MAX));
}

static json_t *number_or_null(uint64_t value)
{
    return value ? number(value) : json_null();
}

static json_t *hex(uint64_t value)
{
    return json_sprintf("0x%" PRIx64, value);
}

static void set(json_t *object, const char *name, json_t *value)
{
    json_object_set_new(object, name, value);
}

static json_t *texts(const GPtrArray *list)
{
    json_t *array = json_array();
    FOR_EACH (const char, item, list)
        json_array_append_new(array, *item ? json_text_or_null(item) : json_string(""));
    return array;
}

static json_t *frame_json(const struct frame *frame)
{
    if (!frame)
        return json_null();
    json_t *object = json_object();
    set(object, "function", json_text_or_null(frame->function));
    set(object, "file", json_text_or_null(frame->file));
    set(object, "line", number_or_null(frame->line));
    set(object, "object", json_text_or_null(frame->object));
    set(object, "offset", frame->is_script ? json_null() : hex(frame->offset));
    if (frame_language(frame)) {
        set(object, "language", json_string(frame_language(frame)));
        set(object, "of_main_thread", json_boolean(frame->of_main));
    }
    if (frame->qualified && *frame->qualified)
        set(object, "qualified_name", json_text(frame->qualified));
    return object;
}

static json_t *frames_json(const struct stack *stack, const GPtrArray *frames)
{
    json_t *array = json_array();
    FOR_EACH (const struct frame, frame, frames) {
        json_t *object = frame_json(frame);
        const char *source = stack_source(stack, frame);
        if (source)
            set(object, "source", json_text(source));
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *autograd_json(const struct traceback *traceback)
{
    if (!traceback->node)
        return json_null();
    const struct traceback *forward = stack_traceback(traceback->forward, NULL);
    return json_pack("{sososb}", "node", json_text(traceback->node), "forward",
                     frames_json(traceback->forward, forward->frames), "exact",
                     traceback->forward && !traceback->forward_is_later);
}

static json_t *compiled_json(const struct stack *stack, const struct compiled_from *from)
{
    return from ? json_pack("{soso}", "operators", texts(from->operators), "lines",
                            frames_json(stack, from->frames))
                : json_null();
}

static void set_stack(json_t *object, const struct stack *stack, const char *symbol)
{
    g_autoptr(GPtrArray) frames = stack_frames(stack, symbol);
    const struct traceback *traceback = stack_traceback(stack, symbol);
    set(object, "site", frame_json(stack_site(stack, symbol)));
    const struct frame *script = stack_script_frame(stack);
    set(object, "script_site", frame_json(script && script->is_script ? script : NULL));
    set(object, "stack", frames_json(stack, frames));
    set(object, "traceback", frames_json(stack, traceback->frames));
    set(object, "operator", json_text_or_null(traceback->operation));
    set(object, "autograd", autograd_json(traceback));
    set(object, "compiled_from", compiled_json(stack, traceback->compiled));
}

static json_t *stack_json(const struct stack *stack)
{
    if (!stack)
        return json_null();
    json_t *object = json_object();
    set_stack(object, stack, NULL);
    return object;
}

static json_t *buffer_json(const struct culprit *culprit, const struct pointer *pointer)
{
    const struct event_snapshot_buffer *buffer = pointer->buffer;
    if (!buffer)
        return json_null();
    json_t *object = json_object();
    set(object, "kind", json_text_or_null(buffer_kind_name(buffer->kind)));
    set(object, "address", hex(buffer->address));
    set(object, "size", number(buffer->size));
    set(object, "offset", number(pointer->address - buffer->address));
    set(object, "device", buffer->device < 0 ? json_null() : json_integer(buffer->device));
    set(object, "name", json_text_or_null(buffer->name));
    set(object, "allocator_block", json_boolean(pointer->is_block));
    /* Thousands of candidates can share a few buffers, so only a suspect one gets whole stacks. */
    set(object, "allocation_site", frame_json(stack_site(pointer->allocation_stack, NULL)));
    set(object, "free_site", frame_json(stack_site(pointer->free_stack, NULL)));
    if (pointer->tensor)
        set(object, "release_site", frame_json(stack_site(pointer->release_stack, NULL)));
    if (pointer->suspicious) {
        set(object, "allocated", stack_json(pointer->allocation_stack));
        set(object, "freed", stack_json(pointer->free_stack));
    }
    if (buffer->freed) {
        set(object, "freed_ns_before",
            json_integer((json_int_t)(culprit->op->time - buffer->freed)));
        set(object, "free_stream", number_or_null(buffer->free_stream));
    }
    return object;
}

/* Null where the good launches do not settle it. */
static json_t *novelty_json(enum novelty novelty)
{
    return novelty == NOVELTY_NEW || novelty == NOVELTY_SAME ? json_boolean(novelty == NOVELTY_NEW)
                                                             : json_null();
}

static json_t *pointer_json(const struct culprit *culprit, const struct pointer *pointer)
{
    json_t *object = json_object();
    set(object, "offset", number(pointer->offset));
    set(object, "address", hex(pointer->address));
    set(object, "target", json_text_or_null(target_name(pointer->target)));
    set(object, "suspicious", json_boolean(pointer->suspicious));
    set(object, "differs", novelty_json(pointer->novelty));
    set(object, "buffer", buffer_json(culprit, pointer));
    return object;
}

static json_t *argument_json(const struct culprit *culprit, const struct argument *argument)
{
    json_t *object = json_object(), *pointers = json_array();
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (uint32_t at = 0; at < argument->parameter.size; at++)
        g_string_append_printf(bytes, "%02x", argument->bytes[at]);
    FOR_EACH (const struct pointer, pointer, argument->pointers)
        json_array_append_new(pointers, pointer_json(culprit, pointer));
    set(object, "name", json_text_or_null(argument->parameter.name));
    set(object, "type", json_text_or_null(argument->parameter.type));
    set(object, "value", json_text_or_null(argument->value));
    set(object, "size", number(argument->parameter.size));
    set(object, "bytes", json_string(bytes->str));
    set(object, "good_launches", number(argument->good_launches));
    set(object, "differs", novelty_json(argument->novelty));
    set(object, "pointers", pointers);
    return object;
}

static json_t *arguments_json(const struct culprit *culprit)
{
    json_t *array = json_array();
    FOR_EACH (const struct argument, argument, culprit->arguments)
        json_array_append_new(array, argument_json(culprit, argument));
    return array;
}

static json_t *dimensions(const struct event_snapshot_op *op, uint32_t x, uint32_t y, uint32_t z)
{
    return op->kind == OP_KERNEL ? json_pack("[ooo]", number(x), number(y), number(z))
                                 : json_null();
}

static const char *stream_kind_name(const struct event_snapshot_stream *stream)
{
    static const char *const names[] = {"created", "default", "per-thread", "unknown"};
    return names[stream ? MIN(stream->kind, STREAM_UNKNOWN) : STREAM_CREATED];
}

static json_t *culprit_json(const struct finding *finding, const struct culprit *culprit)
{
    static const char *const kinds[] = {"kernel",  "graph", "copy",
                                        "unknown", "wait",  "host-function"};
    const struct event_snapshot_op *op = culprit->op;
    json_t *object = json_object();
    set(object, "kind", json_text_or_null(kinds[MIN(op->kind, OP_HOST_FUNCTION)]));
    set(object, "kernel", json_text_or_null(culprit->symbol ? culprit->name : NULL));
    set(object, "symbol", json_text_or_null(culprit->symbol));
    g_autofree char *call = g_strndup(op->call, api_stem_length(op->call));
    set(object, "call", json_text_or_null(call));
    set(object, "launch", number_or_null(op->launch));
    set(object, "occurrence", number_or_null(op->occurrence));
    set(object, "stream", number(op->stream));
    set(object, "stream_kind", json_text_or_null(stream_kind_name(culprit->stream)));
    set(object, "thread", number(op->issued_by));
    set(object, "test",
        json_text_or_null(process_test_at(finding->process, op->time, op->issued_by)));
    set(object, "grid", dimensions(op, op->grid_x, op->grid_y, op->grid_z));
    set(object, "block", dimensions(op, op->block_x, op->block_y, op->block_z));
    if (op->kind == OP_KERNEL)
        set(object, "shared", number(op->shared));
    if (op->kind == OP_GRAPH || culprit->node)
        set(object, "graph", number(op->graph));
    if (culprit->node) {
        set(object, "node", number(culprit->node));
        set(object, "graph_nodes", number(culprit->graph->nodes));
        set(object, "replay", stack_json(culprit->replay_stack));
    }
    set(object, "range", json_text_or_null(op->range));
    if (op->kind == OP_COPY && op->size) {
        bool known = op->destination || op->source;
        set(object, "destination", known ? hex(op->destination) : json_null());
        set(object, "source", known ? hex(op->source) : json_null());
        set(object, "size", number(op->size));
    }
    set(object, "args", arguments_json(culprit));
    set_stack(object, culprit->stack, culprit->symbol);
    return object;
}

static json_t *device_frame_json(const struct dump_frame *frame)
{
    if (!frame)
        return json_null();
    g_autofree char *name = frame->function ? demangle_without_parameters(frame->function) : NULL;
    return json_pack("{sosososb}", "function", json_text_or_null(name), "file",
                     json_text_or_null(frame->file), "line", number_or_null(frame->line), "inlined",
                     frame->inlined);
}

static json_t *index_json(struct dump_dim at)
{
    return at.known ? json_pack("[ooo]", number(at.x), number(at.y), number(at.z)) : json_null();
}

static json_t *dump_json(const struct dump *dump)
{
    if (!dump)
        return json_null();
    json_t *object = json_object(), *frames = json_array();
    FOR_EACH (const struct dump_frame, frame, dump->frames)
        json_array_append_new(frames, device_frame_json(frame));
    g_autofree char *kernel = dump->kernel ? demangle(dump->kernel) : NULL;
    g_autofree char *function = dump->function ? demangle(dump->function) : NULL;
    set(object, "exception", json_text_or_null(dump->exception));
    set(object, "kernel", json_text_or_null(kernel));
    set(object, "function", json_text_or_null(function));
    set(object, "offset", dump->offset_known ? hex(dump->offset) : json_null());
    set(object, "approximate", json_boolean(dump->approximate));
    set(object, "block", index_json(dump->block));
    set(object, "thread", index_json(dump->thread));
    set(object, "suspect_threads", number_or_null(dump->suspect_threads));
    set(object, "site", device_frame_json(dump_site(dump)));
    set(object, "stack", frames);
    return object;
}

static json_t *source_json(const struct device_frame *frame)
{
    if (!frame)
        return json_null();
    return json_pack("{sososososo}", "function", json_text_or_null(frame->function), "file",
                     json_text_or_null(frame->file), "line", number_or_null(frame->line), "offset",
                     hex(frame->offset), "inlined_in", source_json(frame->caller));
}

static json_t *fault_json(const struct finding *finding)
{
    const struct fault *fault = finding->fault;
    if (!fault)
        return json_null();
    json_t *object = json_object(), *source = json_array();
    FOR_EACH (const struct device_frame, frame, fault->source)
        json_array_append_new(source, source_json(frame));
    const struct event_snapshot_buffer *buffer = fault->pointer ? fault->pointer->buffer : NULL;
    set(object, "kind", json_text_or_null(fault_kind_name(fault->kind)));
    set(object, "access", json_text_or_null(fault_access_name(fault->access)));
    set(object, "address", fault->has_address ? hex(fault->address) : json_null());
    set(object, "exact", json_boolean(fault->exact));
    set(object, "argument", fault->argument ? number(fault->argument->index) : json_null());
    set(object, "offset",
        buffer ? json_integer((json_int_t)(fault->address - buffer->address)) : json_null());
    set(object, "buffer",
        buffer ? buffer_json(finding->culprits->pdata[0], fault->pointer) : json_null());
    set(object, "cause", json_text_or_null(fault->cause));
    set(object, "inferred", json_boolean(fault->is_guess));
    set(object, "source", source);
    set(object, "message", json_text_or_null(fault->message));
    return object;
}

static json_t *holder_json(const struct holder *holder)
{
    static const char *const kinds[] = {"buffers", "tensors", "pool", "cache"};
    json_t *object = json_object();
    set(object, "kind", json_string(kinds[holder->kind]));
    set(object, "owner", json_text_or_null(holder->owner));
    set(object, "bytes", number(holder->bytes));
    set(object, "count", number(holder->count));
    set(object, "growing", json_boolean(holder_is_growing(holder)));
    set(object, "site", frame_json(holder->site));
    set(object, "caller", frame_json(holder->caller));
    set(object, "callee", frame_json(holder->callee));
    return object;
}

static json_t *holders_json(const struct holders *holders)
{
    json_t *array = json_array();
    for (guint i = 0; holders && i < holders->lines->len; i++) {
        const struct holder *holder = holders->lines->pdata[i];
        if (holder->bytes)
            json_array_append_new(array, holder_json(holder));
    }
    return array;
}

static bool speaks_of_tensors(const struct finding *finding)
{
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        FOR_EACH (const struct argument, argument, culprit->arguments)
            FOR_EACH (const struct pointer, pointer, argument->pointers)
                if (pointer->tensor)
                    return true;
    return finding_has_detail(finding, "tensors") ||
           (finding->fault && finding->fault->pointer && finding->fault->pointer->tensor);
}

static json_t *rank_group_json(const struct rank_group *group)
{
    const struct logged_call *call = group->logged;
    json_t *object = json_object(), *ranks = json_array();
    g_autoptr(GList) list = rank_set_list(group->ranks);
    for (const GList *item = list; item; item = item->next)
        json_array_append_new(ranks, json_integer(GPOINTER_TO_INT(item->data)));
    set(object, "ranks", ranks);
    set(object, "text", json_text_or_null(group->text));
    set(object, "state", json_string(call_state_name(group->state)));
    set(object, "call", json_text_or_null(group->function));
    if (call) {
        set(object, "count", number(call->count));
        set(object, "type", json_string(nccl_type_name(call->type)));
        set(object, "in_graph", json_boolean(call->flags & LOG_REPLAYED));
    }
    if (call && nccl_reduces(call->function))
        set(object, "reduction", json_string(nccl_reduction_name(call->reduction)));
    if (call && (nccl_has_root(call->function) || nccl_is_transfer(call->function)))
        set(object, nccl_has_root(call->function) ? "root" : "peer", json_integer(call->peer));
    set_stack(object, group->stack, NULL);
    return object;
}

static json_t *collective_json(const struct collective *collective)
{
    if (!collective)
        return json_null();
    json_t *groups = json_array();
    FOR_EACH (const struct rank_group, group, collective->groups)
        json_array_append_new(groups, rank_group_json(group));
    return json_pack("{sosisoso}", "communicator", number(collective->communicator), "size",
                     collective->size, "sequence", number_or_null(collective->sequence), "groups",
                     groups);
}

static json_t *evidence_json(const struct finding *finding)
{
    json_t *sources = json_array();
    bool counters = false, marks = false;
    FOR_EACH (const struct culprit, culprit, finding->culprits) {
        const struct context *context =
            culprit->stream ? process_context(finding->process, culprit->stream->context) : NULL;
        bool counted = culprit->stream && culprit->stream->counted;
        counters |= counted;
        marks |= context && context->event->marks == MARKS_ON &&
                 (!counted || culprit->stream->has_marks);
    }
    if (counters)
        json_array_append_new(sources, json_string("counters"));
    if (marks)
        json_array_append_new(sources, json_string("marks"));
    if (finding->fault && finding->fault->from_record)
        json_array_append_new(sources, json_string("fault-record"));
    if (finding->dump)
        json_array_append_new(sources, json_string("dump"));
    if (speaks_of_tensors(finding))
        json_array_append_new(sources, json_string("allocator"));
    return sources;
}

static json_t *error_json(const struct finding *finding)
{
    if (!finding->code)
        return json_null();
    const char *name = finding->api ? finding->code_name : api_error_name(finding->code);
    return json_pack("{sssiso}", "api", finding->api ? finding->api : "driver", "code",
                     finding->code, "name", json_text_or_null(name));
}

static json_t *identity_json(const struct process *process)
{
    int rank = process_rank(process);
    json_t *object = json_object();
    set(object, "host", json_text_or_null(process->host));
    set(object, "pid", number(process->pid));
    set(object, "rank", rank < 0 ? json_null() : json_integer(rank));
    set(object, "worker", json_text_or_null(process_worker(process)));
    return object;
}

static json_t *first_seen_json(const struct finding *finding)
{
    if (!finding->first_seen.call)
        return json_null();
    json_t *object = json_object();
    set(object, "call", json_text_or_null(finding->first_seen.call));
    set(object, "subject", json_text_or_null(finding->first_seen.subject));
    set(object, "symbol", json_text_or_null(finding->first_seen.symbol));
    set(object, "runtime_call", json_text_or_null(finding_runtime_call(finding)));
    set(object, "range", json_text_or_null(finding->first_seen.range));
    set(object, "thread", number_or_null(finding->first_seen.thread));
    set(object, "test", json_text_or_null(finding->first_seen.test));
    set_stack(object, finding->first_seen.stack, finding->first_seen.symbol);
    return object;
}

static json_t *note_stacks_json(const struct finding *finding)
{
    json_t *array = json_array();
    FOR_EACH (const struct note_stack, shown, finding->note_stacks) {
        guint index = 0;
        if (!g_ptr_array_find(finding->notes, shown->note, &index))
            continue;
        json_t *object = json_pack("{so}", "note", number(index));
        set_stack(object, shown->stack, NULL);
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *finding_json(const struct report *report, const struct finding *finding)
{
    json_t *processes = json_array(), *culprits = json_array(), *details = json_object();
    FOR_EACH (const struct process, process, finding->processes)
        json_array_append_new(processes, identity_json(process));
    FOR_EACH (const struct culprit, culprit, finding->culprits)
        json_array_append_new(culprits, culprit_json(finding, culprit));
    FOR_EACH (const struct detail, detail, finding->details)
        set(details, detail->name, json_text_or_null(detail->value));

    json_t *object = json_object();
    set(object, "id", json_text_or_null(finding->id));
    set(object, "severity", json_text_or_null(severity_name(finding->severity)));
    set(object, "class", json_text_or_null(class_name(finding->class)));
    set(object, "certainty", json_text_or_null(certainty_name(finding->certainty)));
    set(object, "when", json_text_or_null(when_name(finding->when)));
    set(object, "incidental", json_boolean(finding->incidental));
    set(object, "kernel", json_text_or_null(finding->kernel));
    set(object, "title", json_text_or_null(finding->title));
    set(object, "text", json_text(finding_keep(finding, text_of_finding(report, finding))));
    set(object, "notes", texts(finding->notes));
    set(object, "note_stacks", note_stacks_json(finding));
    set(object, "help", texts(finding->help));
    set(object, "fingerprint", json_text_or_null(finding->fingerprint));
    set(object, "count", number(finding->count));
    set(object, "follow_on", number(finding->follow_on));
    set(object, "error", error_json(finding));
    set(object, "process", identity_json(finding->process));
    set(object, "processes", processes);
    set(object, "gpu", json_text_or_null(finding_gpu(finding)));
    set(object, "command", texts(finding->process->command));
    set(object, "test", json_text_or_null(finding->test));
    set(object, "tests", texts(finding->tests));
    set(object, "victims", texts(finding->victims));
    set(object, "victim_count", number(finding->victim_count));
    set(object, "details", details);
    set(object, "culprits", culprits);
    set(object, "fault", fault_json(finding));
    set(object, "holders", holders_json(finding->holders));
    set(object, "collective", collective_json(finding->collective));
    set(object, "evidence", evidence_json(finding));
    set(object, "dump", dump_json(finding->dump));
    set(object, "device_place", json_text_or_null(finding->device_place));
    set(object, "sanitizer_command", json_text_or_null(finding->sanitizer_command));
    set(object, "first_seen", first_seen_json(finding));
    return object;
}

static json_t *findings_json(const struct report *report, const GPtrArray *findings)
{
    json_t *array = json_array();
    FOR_EACH (const struct finding, finding, findings)
        json_array_append_new(array, finding_json(report, finding));
    return array;
}

static json_t *process_json(const struct process *process)
{
    json_t *object = identity_json(process);
    set(object, "command", texts(process->command));
    set(object, "launches", number(process->launches));
    return object;
}

static json_t *exit_json(const struct trace *trace)
{
    return json_pack("{soso}", "code",
                     trace->exit_code < 0 ? json_null() : json_integer(trace->exit_code), "signal",
                     number_or_null((unsigned)trace->exit_signal));
}

void report_write_json(const struct report *report, FILE *out)
{
    static const char *const verdicts[] = {
        [VERDICT_HEALTHY] = "healthy", [VERDICT_FAILED] = "failed", [VERDICT_UNKNOWN] = "unknown"};
    json_t *gaps = json_array(), *processes = json_array(), *paths = json_array();
    uint64_t lost = 0;
    FOR_EACH (const struct trace, trace, report->traces) {
        lost += trace->events_lost;
        json_array_append_new(paths, json_text_or_null(trace->path));
        FOR_EACH (const struct gap, gap, trace->gaps)
            json_array_append_new(gaps, json_text_or_null(gap->text));
        FOR_EACH (const struct process, process, trace->processes)
            json_array_append_new(processes, process_json(process));
    }

    /* Of several traces, the first that failed stands for the job. */
    const struct trace *main = report_failed_command(report);
    main = main ? main : report->traces->pdata[0];
    json_t *root = json_object();
    set(root, "schema", json_integer(SCHEMA));
    set(root, "verdict", json_text_or_null(verdicts[report_verdict(report)]));
    set(root, "complete", json_boolean(report_is_complete(report)));
    set(root, "gaps", gaps);
    set(root, "events_lost", number(lost));
    set(root, "exit", exit_json(main));
    set(root, "trace", json_text_or_null(main->path));
    set(root, "traces", paths);
    set(root, "processes", processes);
    set(root, "findings", findings_json(report, report->findings));
    set(root, "suppressed", number(report->suppressed->len));
    set(root, "suppressed_findings", findings_json(report, report->suppressed));
    set(root, "redacted", json_boolean(report->redacted));
    json_write(root, out);
    json_decref(root);
}
