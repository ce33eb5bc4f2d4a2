/* kiln: sparse 3-D convolution. accel.h has the rules of every call. */
#ifndef KILN_SPARSE_H
#define KILN_SPARSE_H

#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Features [n, channels] at distinct sites, int32 [n, 4] as (batch, x, y, z). It keeps its kernel
 * maps, and shares them with results on the same sites. */
typedef struct kiln_sparse kiln_sparse;

/* It shares the elements of both tensors, which may be freed at once but not updated. Wrapped ones are copied.
 * Options: batches (by default the greatest index plus one) and stride (one number or three). */
kiln_status kiln_sparse_create(kiln_session *session, kiln_tensor *coords, kiln_tensor *features, const char *const *options,
                               kiln_sparse **sparse);

/* A site for each distinct floor(point / size), with the mean of its points' features. xyz has three
 * values for each point, and features has channels; with none, each site gets a 1. rows, which may be NULL,
 * gets each point's row, or -1. */
kiln_status kiln_sparse_voxelize(kiln_session *session, const double *xyz, const float *features, size_t points, size_t channels,
                                 double size, int32_t *rows, size_t capacity, kiln_sparse **sparse);

/* The sites and maps of x, with other features. */
kiln_status kiln_sparse_with_features(kiln_sparse *x, kiln_tensor *features, kiln_sparse **sparse);

kiln_status kiln_sparse_coords(kiln_sparse *x, kiln_tensor **coords);
kiln_status kiln_sparse_features(kiln_sparse *x, kiln_tensor **features);

/* weight is [out, kx, ky, kz, in], and bias is [out] or NULL.
 * Options: stride, dilation and padding (one number or three), sites (submanifold, floor or touched),
 * activation (relu or sigmoid), and mode: forward, transposed (back onto the sites that x was strided
 * from) or generative (onto every site that x reaches). */
kiln_status kiln_sparse_conv3d(kiln_session *session, kiln_sparse *x, kiln_tensor *weight, kiln_tensor *bias,
                               const char *const *options, kiln_sparse **result);

/* how is sum, mean or max. Options: size, stride (by default the size), dilation, padding and sites.
 * With no size, it pools each batch to one row. */
kiln_status kiln_sparse_pool3d(kiln_session *session, kiln_sparse *x, const char *how, const char *const *options, kiln_sparse **result);

kiln_status kiln_sparse_free(kiln_sparse *sparse);

#ifdef __cplusplus
}
#endif

#endif
