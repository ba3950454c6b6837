# As provoke_pytest.py.
using Test

exhaust_memory() = ccall((:suite_exhaust_memory, "libsuite.so"), Cint, ())

@testset "suite" begin
    @testset "elsewhere" begin
        @test ENV["FAILS"] != "elsewhere"
    end
    @testset "provokes" begin
        @test ccall((:suite_refused_launch, "libsuite.so"), Cint, ()) == 1
        @test exhaust_memory() == 2
    end
    @testset "memory" begin
        ENV["FAILS"] == "memory" && @test ccall((:suite_exhaust_memory, "libsuite.so"), Cint, ()) == 0
    end
end
