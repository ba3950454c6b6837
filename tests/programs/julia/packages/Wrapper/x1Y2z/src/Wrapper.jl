# Stands for a package such as CUDA.jl. Its folder is named as in a depot.
module Wrapper

@noinline unchecked_launch() = ccall((:suite_fault, "libsuite.so"), Cint, ())

function launch()
    status = unchecked_launch()
    status == 0 || error("the launch failed")
end

macro gpu()
    :(launch())
end

sync() = ccall((:suite_sync, "libsuite.so"), Cint, ())

precompile(launch, ())

end
