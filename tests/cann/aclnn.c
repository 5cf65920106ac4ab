/* The prebuilt kernels. torch_npu plans each on the caller's thread, and launches it from its queue. */
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>

Tensor *aclCreateTensor(const int64_t *sizes, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                        int format, const int64_t *storage_sizes, uint64_t storage_rank, char *storage) {
    Tensor *tensor = malloc(sizeof *tensor);
    *tensor = (Tensor){storage + offset * element_size(dtype), dtype, rank < MAX_RANK ? rank : MAX_RANK};
    memcpy(tensor->sizes, sizes, tensor->rank * sizeof *sizes);
    if (strides) memcpy(tensor->strides, strides, tensor->rank * sizeof *strides);
    return tensor;
}

/* A kernel such as nonzero would have shrunk its output. torch_npu frees the copy. */
int aclGetViewShape(const Tensor *tensor, int64_t **sizes, uint64_t *rank) {
    *sizes = memcpy(malloc(sizeof tensor->sizes), tensor->sizes, sizeof tensor->sizes);
    *rank = tensor->rank;
    return 0;
}

double *aclCreateScalar(const void *value, int dtype) {
    double *scalar = malloc(sizeof *scalar);
    *scalar = load(value, dtype);
    return scalar;
}

/* No kernel here reads an array or a list. */
#define DESTROY(kind) int aclDestroy##kind(void *object) { free(object); return 0; }
#define OPAQUE(kind) void *aclCreate##kind(void) { return malloc(1); } DESTROY(kind)
DESTROY(Tensor) DESTROY(Scalar)
OPAQUE(IntArray) OPAQUE(FloatArray) OPAQUE(BoolArray) OPAQUE(TensorList) OPAQUE(ScalarList)

#define LIST(...) __VA_ARGS__
#define KERNEL(name, parameters, ...)                                                 \
    int name##GetWorkspaceSize(LIST parameters, uint64_t *workspace, Job **job) {     \
        *job = malloc(sizeof **job);                                                  \
        **job = (Job){__VA_ARGS__};                                                   \
        return plan(#name);                                                           \
    }                                                                                 \
    int name(void *workspace, uint64_t size, Job *job) {                              \
        int code = launch(#name);                                                     \
        if (!code) compute(#name, job);                                               \
        free(job);                                                                    \
        return code;                                                                  \
    }

KERNEL(aclnnInplaceCopy, (Tensor *out, Tensor *x), NULL, *out, *x)
KERNEL(aclnnCast, (Tensor *x, int dtype, Tensor *out), NULL, *out, *x)
KERNEL(aclnnInplaceZero, (Tensor *out), constant, *out, *out)
KERNEL(aclnnInplaceFillScalar, (Tensor *out, double *value), constant, *out, *out, .scalars = {*value})
KERNEL(aclnnAdd, (Tensor *x, Tensor *y, double *alpha, Tensor *out), sum, *out, *x, *y, {*alpha})
KERNEL(aclnnInplaceAdd, (Tensor *x, Tensor *y, double *alpha), sum, *x, *x, *y, {*alpha})
KERNEL(aclnnSilu, (Tensor *x, Tensor *out), silu, *out, *x)
KERNEL(aclnnSiluBackward, (Tensor *grad, Tensor *x, Tensor *out), silu_backward, *out, *grad, *x)
KERNEL(aclnnGelu, (Tensor *x, Tensor *out), gelu, *out, *x)
KERNEL(aclnnGeluBackward, (Tensor *grad, Tensor *x, Tensor *out), gelu_backward, *out, *grad, *x)
KERNEL(aclnnSoftplus, (Tensor *x, double *beta, double *threshold, Tensor *out),
       softplus, *out, *x, .scalars = {*beta, *threshold})
KERNEL(aclnnSoftplusBackward, (Tensor *grad, Tensor *x, double *beta, double *threshold, Tensor *out),
       softplus_backward, *out, *grad, *x, {*beta, *threshold})
