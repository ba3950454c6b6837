# Usage: julia under_julia.jl SCENARIO
using Test

const CALLS = quote
    work() = ccall((:suite_work, "libsuite.so"), Cint, ())
    fault() = ccall((:suite_fault, "libsuite.so"), Cint, ())
    sync() = ccall((:cuCtxSynchronize, "libcuda.so.1"), Cint, ())

    function suite(name, faulty)
        @testset "$name" begin
            @testset "size $n" for n in 1:3
                GC.gc(false)
                n == faulty ? fault() : n < faulty ? work() : nothing
            end
            @testset "first" begin
                @test sync() == 0
            end
            @testset "spawned ✓" begin
                @test sync() == 0
                @test fetch(@async work()) == 0
            end
        end
    end
end
eval(CALLS)

if ARGS[1] == "alone"
    suite("arrays", 2)
elseif ARGS[1] == "task"
    @testset "tasks" begin
        @testset "before" work()
        @testset "culprit" wait(@async fault())
        @testset "first" begin
            @test sync() == 0
        end
    end
elseif ARGS[1] == "outside"
    @testset "before" work()
    fault()
    sync()
else
    @eval using Distributed
    healthy, faulty = addprocs(2)
    for worker in (healthy, faulty)
        remotecall_fetch(Core.eval, worker, Main, :(using Test))
        remotecall_fetch(Core.eval, worker, Main, :($CALLS; nothing))
    end
    remotecall_fetch(Core.eval, healthy, Main, :(suite("linalg", 4); nothing))
    remotecall_fetch(Core.eval, faulty, Main, :(try suite("sorting", 3) catch end; nothing))
    rmprocs(workers())
end
