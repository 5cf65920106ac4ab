/* Elementwise kernels: computed in double, and rounded once. */
#include "stand_in.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

double constant(double x, double y, const double *value) { return *value; }
double sum(double x, double y, const double *alpha) { return x + *alpha * y; }
double silu(double x, double y, const double *none) { return x * sigmoid(x); }
double silu_backward(double grad, double x, const double *none) { return grad * sigmoid(x) * (1 + x * sigmoid(-x)); }

/* The tanh form, which is x * sigmoid(2u). */
static double twice_u(double x) { return sqrt(8 / M_PI) * x * (1 + 0.044715 * x * x); }
double gelu(double x, double y, const double *none) { return x * sigmoid(twice_u(x)); }

double gelu_backward(double grad, double x, const double *none) {
    double slope = sqrt(8 / M_PI) * (1 + 3 * 0.044715 * x * x);
    return grad * sigmoid(twice_u(x)) * (1 + x * slope * sigmoid(-twice_u(x)));
}

/* The scalars are beta and the threshold. */
double softplus(double x, double y, const double *s) { return x * s[0] > s[1] ? x : log1p(exp(x * s[0])) / s[0]; }
double softplus_backward(double grad, double x, const double *s) { return x * s[0] > s[1] ? grad : grad * sigmoid(x * s[0]); }

int element_size(int dtype) {
    switch (dtype) {
    case C128: return 16;
    case I64: case U64: case F64: case C64: return 8;
    case F32: case I32: case U32: case C32: return 4;
    case F16: case BF16: case I16: case U16: return 2;
    default: return 1;
    }
}

/* A 16-bit float has a sign, an exponent and this many bits of fraction. */
static int fraction_bits(int dtype) { return dtype == F16 ? 10 : 7; }

static double widen(uint16_t bits, int fraction) {
    int top = (1 << (15 - fraction)) - 1, exponent = (bits & 0x7FFF) >> fraction, digits = bits & ((1 << fraction) - 1);
    double size = exponent == top ? (digits ? NAN : INFINITY)
                : exponent == 0   ? ldexp(digits, 1 - top / 2 - fraction)
                                  : ldexp(digits + (1 << fraction), exponent - top / 2 - fraction);
    return bits >> 15 ? -size : size;
}

static uint16_t narrow(double value, int fraction) {
    int top = (1 << (15 - fraction)) - 1, lowest = 1 - top / 2, sign = signbit(value) ? 0x8000 : 0;
    if (isnan(value)) return 0x7FFF;
    if (fabs(value) >= ldexp(2, top / 2)) return sign | top << fraction;
    int exponent = fabs(value) < ldexp(1, lowest) ? lowest : ilogb(value);
    /* The hidden bit, and a carry out of the fraction, add to the exponent. */
    return sign | (((exponent - lowest) << fraction) + (int)nearbyint(ldexp(fabs(value), fraction - exponent)));
}

double load(const void *from, int dtype) {
    switch (dtype) {
    case F16: case BF16: return widen(*(const uint16_t *)from, fraction_bits(dtype));
    case F32: return *(const float *)from;
    case F64: return *(const double *)from;
    case I64: return *(const int64_t *)from;
    case I32: return *(const int32_t *)from;
    case I16: return *(const int16_t *)from;
    case I8: return *(const int8_t *)from;
    default: return *(const uint8_t *)from;
    }
}

static void store(void *to, int dtype, double value) {
    switch (dtype) {
    case F16: case BF16: *(uint16_t *)to = narrow(value, fraction_bits(dtype)); break;
    case F32: *(float *)to = value; break;
    case F64: *(double *)to = value; break;
    case I64: *(int64_t *)to = value; break;
    case I32: *(int32_t *)to = (int64_t)value; break;
    case I16: *(int16_t *)to = (int64_t)value; break;
    case I8: case U8: *(uint8_t *)to = (int64_t)value; break;
    case BOOL: *(bool *)to = value != 0; break;
    }
}

/* Where a tensor, broadcast to `rank` dimensions, has the element at `index`. */
static char *element(const Tensor *t, const int64_t *index, int rank, bool tiled) {
    int64_t offset = 0;
    for (int axis = 0; axis < t->rank; axis++)
        if (t->sizes[axis] > 1) offset += index[axis + rank - t->rank] * t->strides[axis];
    if (t->tile && tiled) {
        /* FRACTAL_NZ stores each matrix as strips of `tile` columns, whose rows are padded to 16. */
        int64_t rows = t->sizes[t->rank - 2], columns = t->sizes[t->rank - 1];
        int64_t matrix = offset / (rows * columns), row = offset / columns % rows, column = offset % columns;
        int64_t strips = (columns + t->tile - 1) / t->tile, height = (rows + 15) / 16 * 16;
        offset = ((matrix * strips + column / t->tile) * height + row) * t->tile + column % t->tile;
    }
    return t->data + offset * element_size(t->dtype);
}

void compute(const char *kernel, const Job *job) {
    const Tensor *out = &job->out, *x = &job->x, *y = &job->y;
    int64_t count = 1, index[MAX_RANK] = {0};
    for (int axis = 0; axis < out->rank; axis++) count *= out->sizes[axis];
    bool moves = !job->formula && x->dtype == out->dtype;
    bool health_check = job->formula == sum && x->data == y->data && count == 8 && out->dtype == F32;
    if (misbehaves(kernel, "idle") || (getenv("STAND_IN_DEAD") && !moves && !health_check)) return;

    bool tiled = !misbehaves(kernel, "untiled");
    double factor = misbehaves(kernel, "wrong") ? 1.02 : 1;
    for (count -= misbehaves(kernel, "tail"); count > 0; count--) {
        char *to = element(out, index, out->rank, true), *from = element(x, index, out->rank, tiled);
        if (moves) {
            memmove(to, from, element_size(out->dtype));
        } else {
            double first = load(from, x->dtype), second = y->data ? load(element(y, index, out->rank, tiled), y->dtype) : 0;
            store(to, out->dtype, factor * (job->formula ? job->formula(first, second, job->scalars) : first));
        }
        for (int axis = out->rank - 1; axis >= 0 && ++index[axis] == out->sizes[axis]; axis--) index[axis] = 0;
    }
}
