/* kiln: tensors and ops. accel.h has the rules of every call. Elements are in row-major order. */
#ifndef KILN_TENSOR_H
#define KILN_TENSOR_H

#include "accel.h"

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_MAX_RANK 8

typedef int32_t kiln_dtype;

enum {
  KILN_FLOAT32 = 1,
  KILN_FLOAT64 = 2,
  KILN_FLOAT16 = 3,
  KILN_BFLOAT16 = 4,
  KILN_INT8 = 5,
  KILN_UINT8 = 6,
  KILN_INT32 = 7,
  KILN_INT64 = 8,
  KILN_UINT32 = 9,
  KILN_UINT64 = 10,
  KILN_BOOL = 11, /* a byte, 0 or 1 */
  KILN_INT16 = 12,
  KILN_UINT16 = 13
};

typedef struct kiln_tensor kiln_tensor;

/* A tensor that holds a copy of data, whose size in bytes must be that of the shape. */
kiln_status kiln_tensor_create(kiln_session *session, kiln_dtype dtype, const int64_t *shape, size_t rank,
                               const void *data, size_t size, kiln_tensor **tensor);

/* The same with no copy. It borrows data, which must be aligned for its type, until the tensor is
 * freed. An op that updates the tensor writes there. No op's result borrows it. */
kiln_status kiln_tensor_wrap(kiln_session *session, kiln_dtype dtype, const int64_t *shape, size_t rank,
                             void *data, size_t size, kiln_tensor **tensor);

/* The same for CUDA memory in the primary context of the session's device, which has that ordinal. It starts at a multiple of 16 bytes, has a
 * multiple of 4, and must not change until the tensor is freed. No op may update it. This call and that one wait for the whole context. */
kiln_status kiln_tensor_wrap_cuda(kiln_session *session, kiln_dtype dtype, const int64_t *shape, size_t rank,
                                  int32_t ordinal, uint64_t address, kiln_tensor **tensor);

/* Waits for a tensor, and says where it lies on a session's CUDA device until it is freed or updated. That then waits for the whole context. */
kiln_status kiln_tensor_cuda_data(kiln_session *session, kiln_tensor *tensor, int32_t *ordinal, uint64_t *address);

/* KILN_MAX_RANK is enough capacity for any shape. */
kiln_status kiln_tensor_describe(kiln_tensor *tensor, kiln_dtype *dtype, int64_t *shape, size_t capacity, size_t *rank);

/* Copies the elements to data, which has room for capacity bytes. It waits for a GPU. */
kiln_status kiln_tensor_read(kiln_tensor *tensor, void *data, size_t capacity);

/* The elements in host memory, with no copy on the CPU. They are valid until the tensor is freed or updated. */
kiln_status kiln_tensor_data(kiln_tensor *tensor, void **data, size_t *size);

kiln_status kiln_tensor_free(kiln_tensor *tensor);

/* A JSON list with the keys name, doc, inputs, optional, variadic, updates, outputs, attrs and internal for each op.
 * Any release may change or remove an internal one. */
kiln_status kiln_op_list(kiln_buffer **json);

/* Runs any registered op, with its attributes as options. An optional input may be NULL. It sets
 * count to the number of outputs, also if that is beyond the capacity. */
kiln_status kiln_op_run(kiln_session *session, const char *name, const char *const *options,
                        kiln_tensor *const *inputs, size_t input_count, kiln_tensor **outputs, size_t capacity, size_t *count);

/* Elements in host memory. A dtype of 0 stands for an absent input. */
typedef struct kiln_array {
  kiln_dtype dtype;
  size_t rank;
  int64_t shape[KILN_MAX_RANK];
  void *data;
  size_t size;        /* in bytes */
  kiln_tensor *owner; /* of an output's data, or NULL */
} kiln_array;

/* kiln_op_run from arrays to arrays in one call, which borrows the inputs and waits for a GPU. Set each
 * output's data and size to any room that you have, or to 0. A result that fits is written there.
 * One that does not stays in kiln's memory, where data then points until its owner is freed. */
kiln_status kiln_op_run_arrays(kiln_session *session, const char *name, const char *const *options,
                               const kiln_array *inputs, size_t input_count, kiln_array *outputs, size_t capacity, size_t *count);

/* Another handle on a session, which records the ops that run through it. It keeps their inputs and
 * outputs until kiln_session_free, and copies those that are wrapped. What is made through it outlives it. */
kiln_status kiln_session_record(kiln_session *session, kiln_session **tape);

/* The vector-Jacobian product through what a tape has recorded: the gradient of the sum of outputs[i] times
 * cotangents[i], with respect to each of wrt. A cotangent has its output's type and shape. gradients has
 * room for wrt_count. One that no output depends on is zeros, and it is an error if all are. */
kiln_status kiln_vjp(kiln_session *tape, kiln_tensor *const *outputs, kiln_tensor *const *cotangents, size_t count,
                     kiln_tensor *const *wrt, size_t wrt_count, kiln_tensor **gradients);

/* a [..., m, k] times b [..., k, n], whose leading axes broadcast. */
kiln_status kiln_matmul(kiln_session *session, kiln_tensor *a, kiln_tensor *b, kiln_tensor **product);

/* softmax(scale q k' + mask) v, for q [batch, heads, queries, dim], and k and v [batch, key heads, keys, dim].
 * mask may be NULL. A scale of 0 stands for 1/sqrt(dim). */
kiln_status kiln_attention(kiln_session *session, kiln_tensor *q, kiln_tensor *k, kiln_tensor *v, kiln_tensor *mask,
                           int32_t causal, double scale, kiln_tensor **result);

/* Quantised weights are a uint8 tensor of their blocks. A format is int8, or GGML's q8_0, q4_0, q4_k or q6_k. */
kiln_status kiln_quantize(kiln_session *session, kiln_tensor *weights, const char *format, kiln_tensor **blocks);
kiln_status kiln_dequantize(kiln_session *session, kiln_tensor *blocks, const char *format, kiln_tensor **weights);

/* float32 x [..., k] times the transpose of quantised weights [n, k]. */
kiln_status kiln_quantized_matmul(kiln_session *session, kiln_tensor *x, kiln_tensor *blocks, const char *format, kiln_tensor **product);

#ifdef __cplusplus
}
#endif

#endif
