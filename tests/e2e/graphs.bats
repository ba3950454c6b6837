#!/usr/bin/env bats
# Faults inside graphs, and that marking a graph changes nothing for the program.
# shellcheck disable=SC2154  # bats sets $stderr
load ../lib/common
load ../lib/verdict

line_of() {
    grep -nF "$1" "$ROOT/tests/programs/graphs/graphs.c" | cut -d: -f1
}

# The node is among at most that many suspect nodes.
suspects_node() {
    only_error kernel-fault "(.culprits | (map(select(.node)) | length) <= $2 and any(.node == $1)) and
        (.certainty != \"proven\" or (.culprits | length) == 1)"
}

@test "a fault leaves its node among a few suspects, wherever in the graph it is" {
    for position in 1 7 8 23 40; do
        trace -- graphs fault chain 40 "$position"
        suspects_node "$position" 7
        report_has '.findings[0].culprits[-1].kind == "graph"'
    done
    trace -- graphs fault chain 4200 4150
    suspects_node 4150 8
    trace -- graphs fault chain 8000 4150
    suspects_node 4150 11
    trace -- graphs fault overlapping 300 150
    suspects_node 150 8
}

@test "the same holds in a child graph, and after each kind of update" {
    for way in child child-set updated nodes-set; do
        trace -- graphs fault "$way" 60 47
        suspects_node 47 7
    done
}

@test "the node that can fail an assertion leads those that cannot" {
    trace -- graphs asserts
    only_error kernel-fault '.certainty == "likely" and .culprits[0].node == 25 and (.culprits | length) > 2'
}

@test "each parallel branch has its own suspects" {
    trace -- graphs fault forked 80 63
    suspects_node 63 14
}

@test "in random graphs the node is always a suspect, and deep mode rules out more" {
    for seed in 1 2 3 4 5 6; do
        trace -- graphs random "$seed"
        node=$(sed -n 's/^planted: node //p' <<<"$output")
        suspects_node "$node" 200
        trace --mode deep -- graphs random "$seed"
        suspects_node "$node" 4
    done
}

@test "when the marks are late, the launch still stands for the node" {
    FAKE_CUDA_GRAPH_ORDER=added trace -- graphs fault chain 40 23
    only_error kernel-fault '.certainty != "proven" and any(.culprits[]; .kind == "graph")'
}

@test "deep mode proves a node inside a child graph" {
    trace --mode deep -- graphs fault child-set 60 47
    only_error kernel-fault '.certainty == "proven" and [.culprits[].node] == [47]'
}

@test "a graph runs unmarked in light mode, without marks, and where the copy cannot be made" {
    all='[.culprits[].node] | length == 40'
    trace --mode light -- graphs fault chain 40 23
    only_error kernel-fault "$all"
    trace --marks off -- graphs fault chain 40 23
    only_error kernel-fault "$all"
    for failure in cuGraphClone:1:2 cuGraphAddBatchMemOpNode:3:2 cuGraphInstantiateWithFlags:2:2; do
        FAKE_CUDA_FAIL=$failure trace -- graphs fault chain 40 23
        only_error kernel-fault "$all"
    done
}

@test "a child graph's new arguments are known after an update" {
    trace -- graphs child-freed
    only_error kernel-fault '.certainty == "likely" and .culprits[0].node == 18 and
        .culprits[0].args[0].pointers[0].target == "freed"'
}

@test "every kind of change has the same effect as without cutrace" {
    is_undisturbed graphs changes
    plain=$output
    trace --mode deep -- graphs changes
    [[ $output == "$plain" ]]
    # The second of each call is cutrace's own.
    for call in cuGraphExecUpdate cuGraphExecMemsetNodeSetParams cuGraphExecChildGraphNodeSetParams; do
        FAKE_CUDA_FAIL=$call:2:1 trace -- graphs changes
        [[ $output == "$plain" ]]
    done
}

@test "launches of one graph on two streams stay in order across updates" {
    for mode in standard deep; do
        for updates in 1 40; do
            trace --mode "$mode" -- graphs streams "$updates"
            [[ $output == "both: 2 2 2 "* ]]
        done
    done
}

@test "marks in graphs leave connections for work that the graphs wait for" {
    for connections in 1 2 8; do
        CUDA_DEVICE_MAX_CONNECTIONS=$connections trace -- graphs waits 12
        [[ $output == "gave up: 0" ]]
    done
}

@test "so they do under MPS, which has fewer, also if the driver is too old to say so" {
    export FAKE_CUDA_MPS=1
    trace -- graphs waits 12
    [[ $output == "gave up: 0" ]]
    trace -- graphs fault chain 40 23
    only_error kernel-fault '[.culprits[].node] | length == 40'
    touch control
    FAKE_CUDA_VERSION=12020 CUDA_MPS_PIPE_DIRECTORY=$PWD trace -- graphs waits 12
    [[ $output == "gave up: 0" ]]
}

@test "a graph is marked only if the streams that may run beside it have connections" {
    for way in first busy; do
        trace -- graphs crowd "$way"
        only_error kernel-fault '[.culprits[].node] | length == 40'
    done
    trace --mode deep -- graphs crowd first
    suspects_node 23 1
    for way in warmed-up second; do
        trace -- graphs crowd "$way"
        suspects_node 23 7
    done
}

@test "the streams that XLA and cuDNN keep count against marks only when they have work" {
    for library in xla_cuda_plugin libcudnn_graph; do
        trace -- "graphs-in-$library" crowd first
        suspects_node 23 7
        trace -- "graphs-in-$library" crowd busy
        only_error kernel-fault '[.culprits[].node] | length == 40'
    done
    trace -- graphs-in-libother crowd first
    only_error kernel-fault '[.culprits[].node] | length == 40'
}

@test "the code of a late node is read also when its graph ran without its marks" {
    CUDA_DEVICE_MAX_CONNECTIONS=2 trace -o kept -- graphs asserts
    only_error kernel-fault '.culprits[0].node == 25'
    jq -e '[.[].symbol | select(. == "_Z5checkPil")] | length == 1' kept/device_code.json
}

@test "nodes that fit the fault alike are all shown, ahead of the rest of their graph" {
    trace -- graphs fault chain 40 23
    [[ $stderr == *"its node 22 and 6 more"*$'\n'"  --> or, less likely, another node of the graph"$'\n'* ]]
    [[ $stderr != *"less well"* ]]
}

@test "a free in a graph that is not ordered after a kernel is named with that kernel" {
    trace -- graphs early-free unordered
    only_error kernel-fault '.certainty == "likely" and (.culprits[0].kernel | startswith("gather"))'
    [[ $stderr == *"allocated at graphs.c:$(line_of cuMemAllocAsync), which the graph frees at graphs.c:$(line_of cuMemFreeAsync)"* ]]
    [[ $stderr == *"that free is not ordered after gather"* ]]
    trace -- graphs early-free ordered
    only_error kernel-fault '.details.graph_free == null'
}

@test "a pinned buffer that was reused before its copy ran is hinted at, and nothing else is" {
    trace -- graphs staging reused
    proves_planted '.details.pinned_source != null'
    [[ $stderr == *"copy from pinned host memory at graphs.c:$(line_of cuMemcpyHtoDAsync)"* ]]
    for way in fresh waited pageable; do
        trace -- graphs staging "$way"
        only_error kernel-fault '.details.pinned_source == null'
    done
}
