#!/usr/bin/env bats
# The HTML page, the export for Perfetto, and the log of tests and jobs.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031  # jq has variables; bats sets $stderr
load ../lib/common
load ../lib/verdict

page_of() {
    "$CUTRACE" report --format html "$@" >page.html || (($? == 1 || $? == 3))
    xmllint --noout page.html
}

# Prints an XPath expression's value.
page() {
    xmllint --xpath "$1" page.html
}

timeline_has() {
    jq -e ".traceEvents | $1" timeline.json >/dev/null || {
        echo "not true of the timeline: $1"
        return 1
    }
}

run_suite() {
    LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$BUILD/programs trace -o t -- /usr/bin/python3 -B -m pytest -q \
        -p no:cacheprovider --rootdir "$ROOT/tests/programs/pictures" "$ROOT/tests/programs/pictures/suite.py"
    only_error kernel-fault
    culprit=$(jq -r '.findings[0].test' report.json)
    [[ $culprit == *'<script>'* ]]
}

# Rank 1 runs first, so that the order of time is not that of the folders.
run_job() {
    export WORLD_SIZE=2 TORCHELASTIC_RUN_ID=job
    RANK=1 trace -o job -- fault store 107
    RANK=0 trace -o job -- stress launches 20
}

@test "the page has the finding, and draws the gap from its cause to its symptom" {
    trace -o t -- fault store 107
    page_of t
    [[ $(page 'string(//h2)') == 'error[kernel-fault] scatter(int*, long) wrote '* ]]
    [[ $(page 'string(//div[contains(@class, "flag cause")])') == 'cause: scatter(int*, long)' ]]
    [[ $(page 'string(//div[contains(@class, "flag symptom")])') == *' later: first reported by cu'* ]]
    [[ $(page 'string(//tr[@class="cause"])') == *'launch 107'* ]]
    [[ $(page 'string(//tr[@class="symptom"])') == *CUDA_ERROR_ILLEGAL_ADDRESS* ]]
    [[ $(page 'string(//figcaption)') == *'when the host made each call'* ]]
    [[ $(page 'count(//script | //link | //@src | //@href)') == 0 ]]
    run -1 grep -E 'url\(|@import' page.html
}

@test "every trace from a real GPU gives a sound page and timeline" {
    tar -xf "$ROOT/tests/fixtures/traces-1.tar.xz"
    for manifest in */manifest.json; do
        page_of "${manifest%/*}"
        "$CUTRACE" export "${manifest%/*}" >timeline.json
        timeline_has 'all(.[]; .ts >= 0 and (.dur // 0) >= 0)'
    done
    page_of A4-torch
    [[ $(page 'string(//tr[@class="cause"])') == *'vectorized_gather_kernel<16, long>'* ]]
    [[ $(page 'count(//div[@class="chart"])') == 2 ]]
    page_of B4
    [[ $(page 'string(//div[contains(@class, "flag cause")])') == 'the earliest of 10 suspects' ]]
}

@test "the page does not grow with the calls, and a healthy run's has no timeline" {
    trace -o t -- sh -c 'stress launches 50000; sticky follow-on; sticky threads'
    page_of t
    (($(wc -c <page.html) < 200000))
    trace -o good -- healthy basic
    page_of good
    [[ $(page 'string(//h1)') == *healthy && $(page 'count(//figure)') == 0 ]]
}

@test "without the list of calls the page still shows the cause, and says what it lacks" {
    trace -o t -- fault store 107
    find t -name 'flow_*' -delete
    page_of t
    [[ $(page 'string(//div[@class="lane"]//i[@class="suspect"]/@title)') == 'scatter(int*, long)' ]]
    [[ $(page 'string(//figcaption)') == *'no longer has the calls'* ]]
}

@test "calls that --max-size dropped are a note, and the page still has the first failure" {
    trace -o t --max-size 16M -- sh -c 'fault store 107; stress launches 1000000'
    run -0 --separate-stderr "$CUTRACE" log --errors t
    [[ $stderr == 'note: the calls before '[0-9]*' were dropped for --max-size'* ]]
    [[ $stderr == *incomplete* || $output != *missing* ]]
    page_of t
    [[ $(page 'string(//div[contains(@class, "flag cause")])') == 'cause: scatter(int*, long)' ]]
}

@test "a hang or a death is not said to be an error that a call reported" {
    trace -o hung --hang-timeout 0.3 --hang-kill -- hang spin
    page_of hung
    [[ $(page 'string(//div[contains(@class, "flag symptom")])') == *'seen to make no progress' ]]
    trace -o killed -- stress killed
    page_of killed
    [[ $(page 'string(//div[contains(@class, "flag symptom")])') == 'the process ended' ]]
    [[ $(page 'string((//tr)[last()])') == *'launch 50'* ]]
}

@test "a redacted page has no timeline and no names" {
    trace -o private-name -- fault store 107
    page_of --redact private-name
    [[ $(page 'count(//figure)') == 0 ]]
    run -1 grep -e private-name -e "$BUILD" page.html
}

@test "tests are drawn, exported and logged, and their names stay text" {
    run_suite
    page_of t
    [[ $(page 'count(//script)') == 0 ]]
    [[ $(page 'string(//figure[@class="timeline"]//div[@class="lane"]//i[@class="guilty"]/@title)') == "$culprit" ]]
    [[ $(page '//figure[@class="timeline"]//i[@class="victim"]/@title') == *test_first* ]]

    "$CUTRACE" export -o timeline.json t
    jq -e --arg name "$culprit" '.traceEvents | (.[] | select(.cat == "cause").ts) as $cause |
        [.[] | select(.cat == "test" and .ts <= $cause and $cause <= .ts + .dur).name] == [$name]' \
        timeline.json
    timeline_has '[.[] | select(.cat == "test" and (.name | test("test_before")))] | length == 3'

    run -0 "$CUTRACE" log --test "$culprit" --call 'cuLaunch*' t
    [[ ${#lines[@]} == 2 && ${lines[0]} == *"--- test $culprit ---" && ${lines[1]} == *scatter* ]]
    run -0 "$CUTRACE" log --test '*test_before*' --kernel 'fill*' --summary t
    [[ ${lines[1]} =~ ^\ +3\  ]]
    run -0 "$CUTRACE" log --test test_first t
    [[ ${lines[0]} == *'::test_first ---' ]]
    run -0 "$CUTRACE" log --test test_absent t
    [[ $output == "note: no call was made in a test of that name" ]]
    run -0 "$CUTRACE" log --errors t
    [[ ${lines[0]} == *'::test_first ---' && ${lines[1]} == *ILLEGAL_ADDRESS* ]]
}

@test "paths and commands stay text" {
    name=$'<b>"\e[2J\xff&'
    cp "$BUILD/programs/fault" "$name"
    trace -o "$name.trace" -- "./$name" store 107
    page_of "$name.trace"
    [[ $(page 'string(//section[@id="evidence"])') == *'<b>"\x1b[2J\xff&.trace'* ]]
    "$CUTRACE" export "$name.trace" >timeline.json
    timeline_has 'any(.[]; .name == "process_name" and (.args.name | startswith("<b>\"\\x1b[2J\\xff&")))'
}

@test "the export has every launch, and an arrow from the cause to the finding" {
    trace -o t -- fault store 107
    "$CUTRACE" export t >timeline.json
    timeline_has '[.[] | select(.cat == "launch").args.launch] == [range(1; 201)]'
    timeline_has '(.[] | select(.cat == "cause")) as $cause | (.[] | select(.ph == "s")) as $tail |
        $cause.args.launch == 107 and [$tail.tid, $tail.ts] == [$cause.tid, $cause.ts]'
    timeline_has '(.[] | select(.cat == "symptom")) as $finding |
        (.[] | select(.ph == "f")) as $head | [$head.tid, $head.ts] == [$finding.tid, $finding.ts]'

    from=$("$CUTRACE" log t | awk '/launch 107,/ { print $1 - 0.000001 }')
    "$CUTRACE" export --from "$from" t >timeline.json
    timeline_has '[.[] | select(.cat == "launch").args.launch] | min > 100 and min <= 107'
}

@test "a trace that lost its state channel is still exported with its times" {
    trace -o t -- fault store 107
    find t -name 'state_*' -delete
    run -0 --separate-stderr "$CUTRACE" export -o timeline.json t
    [[ $stderr == incomplete:* ]]
    timeline_has '[.[] | select(.cat == "launch").ts] | length == 200 and .[0] < .[-1]'
}

@test "ranges and kernel times are exported, and the page says which times are the GPU's" {
    export LD_LIBRARY_PATH=$BUILD/fake_cupti/runtime:$BUILD/fake_cupti/cupti:$LD_LIBRARY_PATH
    trace --kernel-times -o t -- runtime open pop push=step start=epoch launch=1 launch=1 end pop \
        fault copy
    "$CUTRACE" export t >timeline.json
    timeline_has '[.[] | select(.cat == "nvtx") | .ph + .name] == ["Bstep", "bepoch", "eepoch", "E"]'
    timeline_has '[.[] | select(.cat == "kernel" and (.name | startswith("count"))).dur] == [5, 5]'
    page_of t
    [[ $(page 'string(//figcaption)') == 'The GPU lanes show when kernels ran'* ]]
}

@test "a job's folder is merged by time, and filtered by rank" {
    run_job
    run -0 --separate-stderr "$CUTRACE" log job
    [[ ${lines[0]} == *'[rank 1]'* && ${lines[-1]} == *'[rank 0]'* ]]
    run -0 "$CUTRACE" log --last 2 job
    [[ ${#lines[@]} == 2 && $output != *'[rank 1]'* ]]
    run -0 "$CUTRACE" log --rank 0 --call 'cuLaunch*' --summary job
    [[ ${lines[1]} =~ ^\ +20\  ]]

    "$CUTRACE" export job >timeline.json
    timeline_has '[.[] | select(.name == "process_name").args.name | scan("rank .")] | sort ==
        ["rank 0", "rank 1"]'
    "$CUTRACE" export --rank 0 job >timeline.json
    timeline_has '[.[] | select(.cat == "launch" or .cat == "finding")] | length == 20'
    page_of job
    [[ $(page 'string(//section[@id="job"]//div[@class="lane"][.//i[@class="failed"]]/span)') == 'rank 1' ]]
}

@test "export names bad input and an output that cannot be written" {
    trace -o t -- fault store 107
    run -2 "$CUTRACE" export -o out missing
    [[ $output == *missing* && ! -e out ]]
    run -2 "$CUTRACE" export -o /dev/full t
    [[ $output == *'No space'* ]]
    run -2 "$CUTRACE" export --from soon t
    [[ $output == *'--from takes seconds'* ]]
    run -0 --separate-stderr "$CUTRACE" export --rank 5 t
    [[ $stderr == *'no such process'* ]]
    "$CUTRACE" export t | true
    ((PIPESTATUS[0] == 0))
}
