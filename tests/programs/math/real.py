"""Calls that NVIDIA's real libraries refuse even without a GPU."""

import ctypes
import sys
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p


def dense_matrix(sparse):
    sizes = map(c_int64, (4, 5, 2))
    return sparse.cusparseCreateDnMat(byref(c_void_p()), *sizes, c_void_p(256), 0, 1)


def sparse_refuses():
    return dense_matrix(ctypes.CDLL("libcusparse.so"))


def sparse_logs_late():
    sparse = ctypes.CDLL("libcusparse.so")
    dense_matrix(sparse)
    hear = CFUNCTYPE(None, c_int, c_char_p, c_char_p)(lambda *words: print("heard", *words))
    sparse.cusparseLoggerSetCallback(hear)
    dense_matrix(sparse)
    sparse.cusparseLoggerSetLevel(1)
    return dense_matrix(sparse)


def tensor(dnn, *sizes):
    descriptor, array = c_void_p(), c_int * len(sizes)
    dnn.cudnnCreateTensorDescriptor(byref(descriptor))
    return descriptor, dnn.cudnnSetTensorNdDescriptorEx(descriptor, 0, 0, len(sizes), array(*sizes))


def dnn_last_error():
    dnn = ctypes.CDLL("libcudnn.so")
    for size in (4096, 8, 0):
        status = dnn.cudnnSetTensor4dDescriptor(tensor(dnn, 1, 1, 1, 1)[0], 0, 0, 0, 3, 8, 8)
        for _ in range(2):
            text = ctypes.create_string_buffer(4096)
            dnn.cudnnGetLastErrorString(text, c_size_t(size))
            print(text.value)
    return status


def dnn_too_long():
    dnn, sequences = ctypes.CDLL("libcudnn.so"), c_void_p()
    dnn.cudnnCreateRNNDataDescriptor(byref(sequences))
    return dnn.cudnnSetRNNDataDescriptor(sequences, 0, 0, 70000, 1, 8, byref(c_int(70000)), None)


def dnn_logs_late():
    dnn, log = ctypes.CDLL("libcudnn.so"), [c_int(), c_void_p(), c_void_p()]
    dnn_too_long()
    print(dnn.cudnnGetCallback(*map(byref, log)), log)
    hear = CFUNCTYPE(None, c_int, c_void_p, c_void_p, c_char_p)(lambda *words: print(words[3]))
    dnn.cudnnSetCallback(14, None, hear)
    return dnn_too_long()


def dnn_shapes_differ():
    dnn = ctypes.CDLL("libcudnn.so")
    weights, convolution, sizes = c_void_p(), c_void_p(), [c_int() for _ in range(4)]
    dnn.cudnnCreateFilterDescriptor(byref(weights))
    dnn.cudnnSetFilter4dDescriptor(weights, 0, 0, 16, 4, 3, 3)
    dnn.cudnnCreateConvolutionDescriptor(byref(convolution))
    dnn.cudnnSetConvolution2dDescriptor(convolution, 1, 1, 2, 2, 1, 1, 1, 0)
    image = tensor(dnn, 8, 3, 32, 32)[0]
    outputs = map(byref, sizes)
    return dnn.cudnnGetConvolution2dForwardOutputDim(convolution, image, weights, *outputs)


def dnn_graph_tensor():
    dnn, descriptor = ctypes.CDLL("libcudnn.so"), c_void_p()
    for sizes in ((8, 3, 32, 32), (16, 3, 5, 5)):
        dnn.cudnnBackendCreateDescriptor(17, byref(descriptor))
        dnn.cudnnBackendSetAttribute(descriptor, 902, 3, c_int64(4), (c_int64 * 4)(*sizes))
    return dnn.cudnnBackendFinalize(descriptor)


sys.exit(bool(globals()[sys.argv[1].replace("-", "_")]()))
