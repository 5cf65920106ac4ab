/* The legacy kernels, which are called by name. They alone take private formats.
 * FRACTAL_NZ is really tiled; the other private formats keep their elements in row-major order. */
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Tensor tensor;
    int format;
    int64_t innermost;
} Description;

Description *aclCreateTensorDesc(int dtype, int rank, const int64_t *sizes, int format) {
    Description *description = malloc(sizeof *description);
    *description = (Description){{NULL, dtype, rank < MAX_RANK ? rank : MAX_RANK}, format};
    Tensor *tensor = &description->tensor;
    for (int64_t axis = tensor->rank - 1, stride = 1; axis >= 0; stride *= sizes[axis--]) {
        tensor->sizes[axis] = sizes[axis];
        tensor->strides[axis] = stride;
    }
    return description;
}

int aclSetTensorFormat(Description *description, int format) {
    description->format = format;
    return 0;
}

int aclSetTensorShape(Description *description, int rank, const int64_t *storage_sizes) {
    description->innermost = rank ? storage_sizes[rank - 1] : 0;
    return 0;
}

char **aclCreateDataBuffer(char *memory) {
    char **buffer = malloc(sizeof *buffer);
    *buffer = memory;
    return buffer;
}

void *aclopCreateAttr(void) { return malloc(1); }
void aclopDestroyAttr(void *attributes) { free(attributes); }
void aclDestroyTensorDesc(Description *description) { free(description); }

int aclDestroyDataBuffer(char **buffer) {
    free(buffer);
    return 0;
}

/* The only option that torch_npu reads is whether JIT is on. */
size_t aclGetCompileoptSize(void) { return sizeof "disable"; }

int aclGetCompileopt(int option, char *value) {
    strcpy(value, "disable");
    return 0;
}

static Tensor operand(const Description *description, char **buffer) {
    Tensor tensor = description->tensor;
    tensor.data = *buffer;
    tensor.tile = description->format == FRACTAL_NZ && tensor.rank > 1 ? description->innermost : 0;
    return tensor;
}

int aclopCompileAndExecute(const char *kernel, int inputs, Description **input, char ***input_memory,
                           int outputs, Description **output, char ***output_memory) {
    int code = launch(kernel);
    bool copies = !strcmp(kernel, "Identity") || !strcmp(kernel, "TransData");
    Formula *formula = !strcmp(kernel, "Add") ? sum : !strcmp(kernel, "Swish") ? silu : NULL;
    if (!code && (copies || formula)) {
        Job job = {formula, operand(*output, *output_memory), operand(*input, *input_memory), .scalars = {1}};
        if (formula == sum) job.y = operand(input[1], input_memory[1]);
        compute(kernel, &job);
    }
    return code;
}

int aclopCompileAndExecuteV2(const char *kernel) { return launch(kernel); }
