/* An inspection for programs. */
#include <jansson.h>

#include "analyzer/binary/inspection.h"
#include "common/json.h"

enum { SCHEMA = 1 };

static const char *const roles[] = {[ROLE_MODULE] = "module",
                                    [ROLE_LINKED] = "linked",
                                    [ROLE_RELOCATABLE] = "relocatable",
                                    [ROLE_EMBEDDED] = "embedded",
                                    [ROLE_STUB] = "stub"};

static void set_text(json_t *object, const char *name, const char *bytes)
{
    json_object_set_new(object, name, bytes ? json_text(bytes) : json_null());
}

static void set_count(json_t *object, const char *name, uint64_t count)
{
    json_object_set_new(object, name, json_integer((json_int_t)count));
}

static void set_ptx(json_t *object, const char *name, unsigned version)
{
    json_object_set_new(object, name,
                        version ? json_sprintf("%u.%u", version / 10, version % 10) : json_null());
}

static json_t *target_summary_json(const struct target_summary *target_summary)
{
    static const char *const kinds[] = {
        [CODE_CUBIN] = "cubin", [CODE_PTX] = "ptx", [CODE_LTO] = "lto"};
    char name[CODE_NAME_SIZE];
    code_name(&target_summary->code, name);
    json_t *object = json_object();
    set_text(object, "target", name);
    set_text(object, "kind", kinds[target_summary->code.kind]);
    set_ptx(object, "ptx_version", target_summary->code.ptx_version);
    set_text(object, "role", roles[target_summary->role]);
    set_count(object, "images", target_summary->images);
    set_count(object, "entries", target_summary->entries);
    set_count(object, "bytes", target_summary->bytes);
    set_count(object, "lz4_entries", target_summary->by_compression[COMPRESSION_LZ4]);
    set_count(object, "zstd_entries", target_summary->by_compression[COMPRESSION_ZSTD]);
    return object;
}

static json_t *group_json(const struct group *group)
{
    json_t *object = json_object(), *targets = json_add_array(object, "targets");
    for (unsigned i = 0; i < group->codes.count; i++) {
        char name[CODE_NAME_SIZE];
        code_name(&group->codes.codes[i], name);
        json_array_append_new(targets, json_string(name));
    }
    set_count(object, "images", group->images);
    set_text(object, "first_member", group->member);
    set_count(object, "first_offset", group->offset);
    return object;
}

static json_t *fit_json(const struct fit *fit, const struct binary *binary)
{
    static const char *const answers[] = {[ANSWER_NO_CODE] = "no-device-code",
                                          [ANSWER_RUNS] = "runs",
                                          [ANSWER_UNKNOWN] = "unknown",
                                          [ANSWER_PARTLY] = "partly",
                                          [ANSWER_DOES_NOT_RUN] = "does-not-run"};
    static const char *const routes[] = {[ROUTE_MACHINE_CODE] = "machine_code",
                                         [ROUTE_PTX] = "ptx",
                                         [ROUTE_LTO] = "lto",
                                         [ROUTE_UNKNOWN] = "unknown",
                                         [ROUTE_PTX_TOO_NEW] = "ptx_too_new",
                                         [ROUTE_NONE] = "none"};
    g_autofree char *flag = fit_nvcc_flag(fit);
    json_t *object = json_object(), *images = json_object();
    json_object_set_new(object, "arch", json_sprintf("sm_%u", fit->arch));
    set_text(object, "name", fit->gpu);
    set_text(object, "verdict", answers[fit->answer]);
    for (size_t route = 0; route < G_N_ELEMENTS(routes); route++)
        set_count(images, routes[route], fit->by_route[route]);
    json_object_set_new(object, "images", images);
    set_ptx(object, "ptx_version_needed", fit->ptx_needed);
    set_ptx(object, "ptx_version_of_driver", fit->newest_ptx);
    set_text(object, "nvcc_flag", flag);
    json_t *lacking = json_add_array(object, "lacking");
    for (unsigned i = 0; i < binary->groups->len; i++)
        if (fit_lacks(fit, binary, binary->groups->pdata[i]))
            json_array_append_new(lacking, group_json(binary->groups->pdata[i]));
    return object;
}

void inspection_write_json(const struct inspection *inspection, FILE *out)
{
    const struct binary *binary = inspection->binary;
    json_t *root = json_object();
    set_count(root, "schema", SCHEMA);
    set_text(root, "file", inspection->path);
    set_text(root, "type", binary->type);
    set_count(root, "images", binary_images(binary));
    set_count(root, "unread_entries", binary->unread_entries);
    set_count(root, "unread_members", binary->unread_members);
    json_t *code = json_add_array(root, "code"), *gpus = json_add_array(root, "gpus");
    for (unsigned i = 0; i < binary->target_summaries->len; i++)
        json_array_append_new(code, target_summary_json(binary->target_summaries->pdata[i]));
    for (unsigned i = 0; i < inspection->fit_count; i++)
        json_array_append_new(gpus, fit_json(&inspection->fits[i], binary));
    set_text(root, "no_gpu", inspection->no_gpu);
    json_dumpf(root, out, JSON_INDENT(2));
    fputc('\n', out);
    json_decref(root);
}
