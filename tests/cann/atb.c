/* ATB, which torch_npu's `_npu_*` operators call. Its operations are launched, and compute nothing.
 *
 * The library is C++, so these are objects with tables of virtual functions, under mangled names.
 */
#include "stand_in.h"

typedef struct {
    void **methods;
    const char *name;
} Object;

static int succeed(void) { return 0; }
static int execute(Object *operation) { return launch(operation->name); }

/* Two destructors, GetName, InferShape, GetInputNum, GetOutputNum, Setup and Execute. A context has fewer. */
static void *methods[] = {succeed, succeed, succeed, succeed, succeed, succeed, succeed, execute};

int create_context(Object **context) __asm__("_ZN3atb13CreateContextEPPNS_7ContextE");
int create_context(Object **context) {
    static Object only = {methods, "Context"};
    *context = &only;
    return 0;
}

#define OPERATION(length, kind)                                                                         \
    int create_##kind(void *parameters, Object **operation)                                             \
        __asm__("_ZN3atb15CreateOperationINS_5infer" #length #kind "ParamEEEiRKT_PPNS_9OperationE");    \
    int create_##kind(void *parameters, Object **operation) {                                           \
        static Object only = {methods, "atb" #kind};                                                    \
        *operation = &only;                                                                             \
        return 0;                                                                                       \
    }

OPERATION(9, Rope) OPERATION(11, Linear) OPERATION(12, Elewise) OPERATION(12, RmsNorm) OPERATION(14, GroupTopk)
OPERATION(18, SelfAttention) OPERATION(19, PagedAttention) OPERATION(20, ReshapeAndCache)

#define IDLE(name, symbol) long name(void) __asm__(symbol); long name(void) { return 0; }
IDLE(destroy_context, "_ZN3atb14DestroyContextEPNS_7ContextE")
IDLE(destroy_operation, "_ZN3atb16DestroyOperationEPNS_9OperationE")
IDLE(tensor_size, "_ZN3atb5Utils13GetTensorSizeERKNS_6TensorE")
