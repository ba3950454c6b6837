#!/usr/bin/env bats
# Random schedules of streams, events, waits and syncs with one fault, through the real recorder.
# For a longer search: SEED=5000 SCHEDULES=2000 make test TESTS=tests/e2e/schedules.bats
load ../lib/common

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    use_fake_driver
}

# The true launch is always listed, and at least $1 in 100 are proven. Then come cutrace's options.
holds() {
    local least_proven=$1 total=${SCHEDULES:-100} proven=0 first count summary
    shift
    local start=$((${SEED:-0} + BATS_TEST_NUMBER * total))
    for ((first = start; first < start + total; first += count)); do
        count=$((start + total - first < 100 ? start + total - first : 100))
        "$CUTRACE" "$@" -o "t$first" -- "$BUILD/programs/schedule" "$first" "$count" \
            >truth 2>report || { head -n 5 report && false; }
        run -0 "$BUILD/programs/judge" "t$first" <truth
        echo "$output"
        read -ra summary <<<"${lines[-1]}"
        ((summary[1] == count && summary[7] * 4 <= count))
        proven=$((proven + summary[5]))
        rm -r "t$first"
    done
    ((total < 100 || proven * 100 >= least_proven * total))
}

@test "standard mode lists the true launch and never proves another" {
    holds 15
}

@test "marks alone list the true launch and never prove another" {
    holds 5 --marks on
}

@test "light mode lists the true launch and never proves another" {
    holds 15 --mode light
}

@test "deep mode lists the true launch and never proves another" {
    holds 15 --mode deep
}

@test "a run without marks lists the true launch and never proves another" {
    holds 0 --marks off
}

@test "the true launch is listed when streams share two connections" {
    CUDA_DEVICE_MAX_CONNECTIONS=2 holds 3
}
