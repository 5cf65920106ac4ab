/* Stand-ins for the CANN libraries that torch_npu calls. Device memory is host memory.
 *
 * Environment variables, read when they are needed:
 *   STAND_IN_SOC       the chip's name; Ascend910B3, an A2, by default
 *   STAND_IN_DEVICES   how many devices there are; 2 by default
 *   STAND_IN_DEAD      if set, only same-dtype copies and opcheck's health check write anything
 *   STAND_IN_<kernel>  how one kernel, such as aclnnSilu or the legacy Add, misbehaves:
 *       idle              writes nothing
 *       tail              does not write its last element
 *       wrong             is 2% off
 *       untiled           reads FRACTAL_NZ as if it were row-major
 *       hang, abort       when it is launched
 *       plan CODE TEXT    fails before it is queued
 *       launch CODE TEXT  fails in the queue
 *       fault CODE TEXT   is launched, and every synchronisation fails from then on
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_RANK = 32, FRACTAL_NZ = 29 };
enum { F32 = 0, F16 = 1, I8 = 2, I32 = 3, U8 = 4, I16 = 6, U16 = 7, U32 = 8, I64 = 9, U64 = 10, F64 = 11,
       BOOL = 12, C64 = 16, C128 = 17, BF16 = 27, C32 = 33 };

typedef struct {
    char *data;
    int dtype, rank;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
    /* The width of a FRACTAL_NZ tile, or 0 if the strides apply. */
    int64_t tile;
} Tensor;

/* An elementwise kernel with its operands. Without a formula it is a copy. */
typedef double Formula(double x, double y, const double *scalars);
typedef struct {
    Formula *formula;
    Tensor out, x, y;
    double scalars[2];
} Job;

bool misbehaves(const char *kernel, const char *how);
/* The two halves of every kernel's call. Each returns CANN's error code. */
int plan(const char *kernel);
int launch(const char *kernel);

int element_size(int dtype);
double load(const void *from, int dtype);
void compute(const char *kernel, const Job *job);
Formula sum, silu, silu_backward, gelu, gelu_backward, softplus, softplus_backward, constant;
