/* kiln: ONNX models. accel.h has the rules of every call. */
#ifndef KILN_ONNX_H
#define KILN_ONNX_H

#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A model whose weights are in a session. Any number of threads may run it at once. */
typedef struct kiln_onnx kiln_onnx;

/* Reads a file, or a folder that holds one model. If kiln lacks any of its operators or types, the
 * status is KILN_ERR_UNAVAILABLE, and the message names them all. The option precision says how
 * linear layers multiply: float32, bfloat16, float16 or int8. */
kiln_status kiln_onnx_load(kiln_session *session, const char *path, const char *const *options, kiln_onnx **model);

/* The same from memory, for a model with no external data. */
kiln_status kiln_onnx_decode(kiln_session *session, kiln_bytes bytes, const char *const *options, kiln_onnx **model);

/* A JSON object with the keys inputs, outputs, operators, unsupported, opset, producer and metadata.
 * Each input and output has a name, a dtype and a shape, in which a free length is its name or null. */
kiln_status kiln_onnx_describe(kiln_onnx *model, kiln_buffer **json);

/* The same of a model that is not loaded, and may be one that cannot be. */
kiln_status kiln_onnx_inspect(const char *path, kiln_buffer **json);

/* Runs a model on the session that loaded it. Inputs and outputs are in the order of the description,
 * and outputs has room for capacity handles. */
kiln_status kiln_onnx_run(kiln_session *session, kiln_onnx *model, kiln_tensor *const *inputs, size_t count,
                          kiln_tensor **outputs, size_t capacity);

/* Runs it node by node, and gives a JSON list with the name, operator and seconds of each. */
kiln_status kiln_onnx_profile(kiln_session *session, kiln_onnx *model, kiln_tensor *const *inputs, size_t count,
                              kiln_buffer **json);

kiln_status kiln_onnx_free(kiln_onnx *model);

#ifdef __cplusplus
}
#endif

#endif
