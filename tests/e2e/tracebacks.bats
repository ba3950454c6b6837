#!/usr/bin/env bats
# Tracebacks and their source text, from Python on the fake driver.
# shellcheck disable=SC2016,SC2154  # jq has variables; bats sets $stderr
load ../lib/common
load ../lib/verdict

PROGRAMS=$ROOT/tests/programs/tracebacks

# Like NVIDIA's and PyTorch's libraries, these have no lines of their own.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    objcopy --strip-debug "$BUILD/programs/libsuite.so" libsuite.so
    c++ -std=c++17 -shared -fPIC -pthread -o libtorch_cpu.so "$PROGRAMS/torch_cpu.cc" libsuite.so
}

python() {
    ln -sf "$BATS_FILE_TMPDIR/libtorch_cpu.so" .
    rm -rf t
    LD_LIBRARY_PATH=$BATS_FILE_TMPDIR:$LD_LIBRARY_PATH PYTHONPATH=lib/site-packages \
        trace -o t -- /usr/bin/python3 -B "$@"
}

# A script that calls an installed model through a training loop and a decorator.
write_training() {
    mkdir -p lib/site-packages/models
    cat >lib/site-packages/models/__init__.py <<'END'
import ctypes
suite = ctypes.CDLL("libsuite.so")
def checked(function):
    return lambda *args: function(*args)
class Model:
    @checked
    def forward(self, token):
        token = suite.suite_fault(
            token,  # of the last step
        )
def fit(model, **options):
    model.forward(1)
    suite.suite_sync()
END
    cat >train.py <<'END'
import models
models.fit(models.Model(), api_key="hunter22", note="<b>")
END
}

line_of() {
    grep -n "# $1\$" "$PROGRAMS/backward.py" | cut -d: -f1
}

@test "the traceback has the user's line and the model's, and the trace keeps their text" {
    write_training
    python train.py
    local traceback='
      train.py:2 in <module>                 models.fit(models.Model(), api_key="***", note="<b>")
      models/__init__.py:8 in Model.forward  token = suite.suite_fault(token)
  args: '
    [[ $stderr == *"$traceback"* ]]
    proves_planted '[.culprits[0].traceback[] | [.line, .qualified_name, .source[:5]]] ==
        [[2, "<module>", "model"], [8, "Model.forward", "token"]]'
    [[ $stderr == *'by cuStreamSynchronize at __init__.py:13, under train.py:2'* ]]
    run -1 grep -r hunter22 t report.json

    rm -r train.py lib
    run -1 "$CUTRACE" report t
    [[ $output == *"$traceback"* ]]
    run -1 "$CUTRACE" report --stacks t
    [[ $output == *"$PWD/lib/site-packages/models/__init__.py:12 in fit "*' model.forward(1)'*suite_fault* ]]
    "$CUTRACE" report --format html t >page.html || (($? == 1))
    [[ $(xmllint --xpath 'string(//section[1]/dl/dd[2]/pre)' page.html) == train.py:2*'note="<b>")'* ]]
}

@test "--redact keeps the places and drops the text; so does a damaged file of sources" {
    write_training
    python train.py
    for format in text json html junit; do
        run -1 "$CUTRACE" report --redact --stacks --format "$format" t
        [[ $output == *train.py* && $output != *models.fit* && $output != *'token = '* ]]
    done
    run -1 "$CUTRACE" report --redact t
    [[ $output == *$'train.py:2 in <module>\n      __init__.py:8 in Model.forward\n'* ]]
    for damage in '{"a' '[1]' "{\"$PWD/train.py\": 3}"; do
        echo "$damage" >t/sources.json
        run -1 "$CUTRACE" report t
        [[ $output == *$'train.py:2 in <module>\n'* ]]
    done
}

@test "a file that is edited during the run gives no text, rather than the wrong one" {
    write_training
    sed -i '$i import time; models.suite.suite_work(); time.sleep(0.3); open(__file__, "w").write("edited\\n" * 9)' train.py
    python train.py
    [[ $stderr == *$'train.py:3 in <module>\n'*'token = suite'* && $stderr != *edited* ]]
}

@test "a byte order mark, another encoding and other line ends give the same text" {
    local start
    write_training
    for start in '\xef\xbb\xbfimport models; café' '# coding: latin-1\nimport models; caf\xe9' 'import models\rcafé'; do
        printf '%b = models.fit(models.Model())\r\n' "$start" >train.py
        python train.py
        only_error kernel-fault '.culprits[0].traceback[0].source | test("^(import models; )?café = .*[)]$")'
    done
}

@test "a fault in backward has its node and the forward line that made it" {
    python "$PROGRAMS/backward.py" gather
    proves_planted "(.culprits[0] | .traceback[-1].line == $(line_of backward) and (.autograd |
        .node == \"GatherBackward0\" and .exact and .forward[-1].line == $(line_of gather)))"
    [[ $stderr == *$'GatherBackward0, the backward of:\n'*" in forward "*'torch.gather(faulty == '* ]]
    run -1 "$CUTRACE" report --redact --stacks t
    [[ $output == *$'the backward of:\n'*$' in <module>\n'*":$(line_of gather) in forward"$'\n'* ]]

    python "$PROGRAMS/backward.py" view
    proves_planted "(.culprits[0].autograd | (.exact | not) and .forward[-1].line == $(line_of view))"
    [[ $stderr == *'SliceBackward0, the backward of a line just before:'* ]]
}

@test "an exception in backward reaches the engine" {
    python "$PROGRAMS/backward.py" throws
    [[ $status == 0 && $output == *'thrown: 1' && ! $stderr ]]
}

@test "compiled code is followed back to the program's lines, the lookup first" {
    local origin='.culprits[0].compiled_from | [.operators, [.lines[].line]]'
    python "$PROGRAMS/compiled.py" first
    proves_planted "($origin) == [[\"aten::add\", \"aten::embedding\"], [3, 2, 4]]"
    rm -r cache model.py
    run -1 "$CUTRACE" report t
    [[ $output == *$'code for aten::add, aten::embedding, from:\n      model.py:3 in forward '*' words = '* ]]

    python "$PROGRAMS/compiled.py" reused
    proves_planted "($origin) == [[\"aten::embedding\"], [5]]"
    python "$PROGRAMS/compiled.py" extern
    proves_planted "($origin) == [[\"aten::mm\"], [6]]"
}
