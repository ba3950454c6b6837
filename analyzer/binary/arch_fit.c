#include "analyzer/binary/arch_fit.h"

/* The driver prefers machine code, and then the PTX with the highest target that fits. */
static enum route own_route(const struct fit *fit, const struct group *group, unsigned *ptx_needed)
{
    const struct code *ptx = NULL;
    bool lto = false;
    for (unsigned i = 0; i < group->codes.count; i++) {
        const struct code *code = &group->codes.codes[i];
        if (!code_fits(code, fit->arch))
            continue;
        if (code->kind == CODE_CUBIN)
            return ROUTE_MACHINE_CODE;
        if (code->kind == CODE_LTO)
            lto = true;
        else if (!ptx || code->arch > ptx->arch)
            ptx = code;
    }
    if (ptx) {
        *ptx_needed = MAX(*ptx_needed, ptx->ptx_version);
        return fit->newest_ptx && ptx->ptx_version > fit->newest_ptx ? ROUTE_PTX_TOO_NEW
                                                                     : ROUTE_PTX;
    }
    if (lto)
        return ROUTE_LTO;
    return group->unread ? ROUTE_UNKNOWN : ROUTE_NONE;
}

/* The driver links the inputs again if each has code that it can use, which LTO code is not. */
static enum route relinked_route(const struct fit *fit, const struct binary *binary,
                                 unsigned *ptx_needed)
{
    enum route worst = ROUTE_MACHINE_CODE;
    unsigned needed = 0;
    for (unsigned i = 0; i < binary->groups->len; i++) {
        const struct group *input = binary->groups->pdata[i];
        if (input->role != ROLE_RELOCATABLE)
            continue;
        enum route route = own_route(fit, input, &needed);
        if (route == ROUTE_LTO || route == ROUTE_NONE)
            return ROUTE_NONE;
        worst = MAX(worst, route);
    }
    *ptx_needed = MAX(*ptx_needed, needed);
    return worst;
}

static enum route route_of(const struct fit *fit, const struct binary *binary,
                           const struct group *group, unsigned *ptx_needed)
{
    if (group->role == ROLE_STUB ||
        (group->role == ROLE_RELOCATABLE && binary->by_role[ROLE_LINKED]))
        return ROUTE_NOT_LOADED;
    enum route route = own_route(fit, group, ptx_needed);
    if (route == ROUTE_NONE && group->role == ROLE_LINKED && binary->by_role[ROLE_RELOCATABLE])
        return relinked_route(fit, binary, ptx_needed);
    return route;
}

static enum answer answer_of(const struct fit *fit)
{
    uint64_t failing = fit->by_route[ROUTE_PTX_TOO_NEW] + fit->by_route[ROUTE_NONE];
    if (fit->images == 0)
        return ANSWER_NO_CODE;
    if (fit->running == fit->images)
        return ANSWER_RUNS;
    if (failing == fit->images)
        return ANSWER_DOES_NOT_RUN;
    return fit->running && failing ? ANSWER_PARTLY : ANSWER_UNKNOWN;
}

void fit_judge(struct fit *fit, const struct binary *binary)
{
    *fit = (struct fit){.arch = fit->arch, .gpu = fit->gpu, .newest_ptx = fit->newest_ptx};
    for (unsigned i = 0; i < binary->groups->len; i++) {
        const struct group *group = binary->groups->pdata[i];
        enum route route = route_of(fit, binary, group, &fit->ptx_needed);
        if (route == ROUTE_NOT_LOADED)
            continue;
        fit->by_route[route] += group->images;
        fit->images += group->images;
        if (route < ROUTE_UNKNOWN)
            fit->running += group->images;
    }
    fit->answer = answer_of(fit);
}

char *fit_nvcc_flag(const struct fit *fit)
{
    if (!fit->by_route[ROUTE_PTX_TOO_NEW] && !fit->by_route[ROUTE_NONE])
        return NULL;
    return g_strdup_printf("-gencode arch=compute_%u,code=sm_%u", fit->arch, fit->arch);
}

bool fit_lacks(const struct fit *fit, const struct binary *binary, const struct group *group)
{
    unsigned ptx_needed = 0;
    enum route route = route_of(fit, binary, group, &ptx_needed);
    return route == ROUTE_PTX_TOO_NEW || route == ROUTE_NONE;
}
