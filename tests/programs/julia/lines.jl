# Usage: julia lines.jl SCENARIO. A comment numbers each line of that scenario's traceback.
using Test
using Wrapper

@inline function scale()
    Wrapper.launch() # function 3, task 3
    nothing
end

@noinline function train(steps)
    for step in 1:steps
        step == steps && scale() # function 2, task 2
    end
end

if ARGS[1] == "function"
    train(3) # function 1
elseif ARGS[1] == "task"
    wait(Threads.@spawn train(3)) # task 1
elseif ARGS[1] == "top"
    Wrapper.sync()
    Wrapper.@gpu # top 1
else
    @testset "outer" begin
        helper() = 1
        Wrapper.sync()
        @testset "inner" begin
            @test helper() == 1
            Wrapper.launch() # testset 1
        end
    end
end
Wrapper.sync()
