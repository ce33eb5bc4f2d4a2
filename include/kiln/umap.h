/* kiln: nearest neighbours, UMAP and HDBSCAN. accel.h has the rules of every call. */
#ifndef KILN_UMAP_H
#define KILN_UMAP_H

#include "accel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Rows of finite floats. A matrix borrows its values and indices, which must stay unchanged until it
 * has been freed. An index or a model has its own copy. */
typedef struct kiln_matrix kiln_matrix;

kiln_status kiln_matrix_dense(const float *values, size_t rows, size_t columns, kiln_matrix **matrix);

/* Compressed sparse rows: rows + 1 offsets into count entries, whose columns ascend in each row. */
kiln_status kiln_matrix_csr(const int64_t *offsets, const int32_t *indices, const float *values, size_t count,
                            size_t rows, size_t columns, kiln_matrix **matrix);

/* The same of doubles, whose differences count even where a float could not hold them, as between timestamps. */
kiln_status kiln_matrix_dense64(const double *values, size_t rows, size_t columns, kiln_matrix **matrix);
kiln_status kiln_matrix_csr64(const int64_t *offsets, const int32_t *indices, const double *values, size_t count,
                              size_t rows, size_t columns, kiln_matrix **matrix);

kiln_status kiln_matrix_free(kiln_matrix *matrix);

/* Rows, each with an id, and the graph of their neighbours. Threads may query it while one changes it. */
typedef struct kiln_index kiln_index;

/* Finds each row's k nearest others. Options: metric (euclidean, cosine, manhattan, chebyshev,
 * minkowski:P, correlation, hamming, jaccard, precomputed or another of docs/umap.md), exact (true or false; by default chosen
 * by size, and for a recall of 0.95), effort (0.25 to 16) and seed. */
kiln_status kiln_index_create(kiln_session *session, kiln_matrix *rows, size_t k, const char *const *options, kiln_index **index);

/* The same with an id for each row: distinct, and from 0 up. NULL stands for the rows' numbers. Either function also takes the
 * metric inner_product, whose distance is 1 - x.y, and any number of rows. */
kiln_status kiln_index_create_with_ids(kiln_session *session, kiln_matrix *rows, const int64_t *ids, size_t k, const char *const *options,
                                       kiln_index **index);

/* Adds rows, and writes their ids to added. If ids is NULL, they follow the greatest that there has been. An id that
 * is in use is an error, and so is removing one that is not. A call that fails changes nothing. */
kiln_status kiln_index_add(kiln_session *session, kiln_index *index, kiln_matrix *rows, const int64_t *ids, int64_t *added, size_t capacity);
kiln_status kiln_index_remove(kiln_session *session, kiln_index *index, const int64_t *ids, size_t count);

/* A buffer of int64_t: the rows' ids, in the order in which they were added. */
kiln_status kiln_index_ids(kiln_index *index, kiln_buffer **ids);

/* The graph of the rows in that order, nearest first: a buffer of int32_t and one of float, each [rows, k]. */
kiln_status kiln_index_graph(kiln_index *index, size_t *k, kiln_buffer **indices, kiln_buffer **distances);

/* A JSON object with the keys rows, columns, k, metric, exact, and recall, which is 0 if it is not known. */
kiln_status kiln_index_describe(kiln_index *index, kiln_buffer **json);

/* The ids of the k nearest rows to each query, as [queries, k]. Options: exact and effort. */
kiln_status kiln_index_query(kiln_session *session, kiln_index *index, kiln_matrix *queries, size_t k, const char *const *options,
                             int32_t *indices, float *distances, size_t capacity);

/* The same for ids of any size. */
kiln_status kiln_index_search(kiln_session *session, kiln_index *index, kiln_matrix *queries, size_t k, const char *const *options,
                              int64_t *ids, float *distances, size_t capacity);

/* The same among the rows with count ids. If those are too few, a list ends in the id -1 at an infinite distance. */
kiln_status kiln_index_search_among(kiln_session *session, kiln_index *index, kiln_matrix *queries, size_t k, const int64_t *among, size_t count,
                                    const char *const *options, int64_t *ids, float *distances, size_t capacity);

/* The same for one dense query, with no matrix. ids and distances have room for k. */
kiln_status kiln_index_search_row(kiln_session *session, kiln_index *index, const float *row, size_t columns, size_t k, const char *const *options,
                                  int64_t *ids, float *distances);

kiln_status kiln_index_save(kiln_index *index, const char *path);
kiln_status kiln_index_load(const char *path, kiln_index **index);

/* Leaves the rows in the file. Until the index is freed, the file may be replaced, but not written into or truncated. */
kiln_status kiln_index_map(const char *path, kiln_index **index);

kiln_status kiln_index_encode(kiln_index *index, kiln_buffer **bytes);
kiln_status kiln_index_decode(kiln_bytes bytes, kiln_index **index);
kiln_status kiln_index_free(kiln_index *index);

/* The same with no index, and exact. Options: metric. */
kiln_status kiln_knn_search(kiln_session *session, kiln_matrix *rows, kiln_matrix *queries, size_t k, const char *const *options,
                            int32_t *indices, float *distances, size_t capacity);

/* The graph of kiln_index_create, as [rows, k], with no index and so no copy of the rows. It has the same options. */
kiln_status kiln_knn_graph(kiln_session *session, kiln_matrix *rows, size_t k, const char *const *options,
                           int32_t *indices, float *distances, size_t capacity);

/* What a fit may take besides its rows. Start from all zeros. */
typedef struct kiln_umap_extras {
  size_t size;           /* sizeof(kiln_umap_extras), so that members can be added; 0 stands for those up to progress_context */
  const int32_t *labels; /* a class for each row, or -1 where it is unknown */
  size_t label_count;
  const float *start; /* [rows, n_components] */
  size_t start_count;
  const int32_t *neighbor_indices; /* [rows, neighbor_count]: other rows, nearest first */
  const float *neighbor_distances;
  size_t neighbor_count;
  kiln_progress progress;
  void *progress_context;
  const float *label_distances; /* [classes, classes]: how far apart the labels' classes are; by default 1 */
  size_t classes;
  kiln_matrix *targets; /* continuous values that supervise the fit, a row for each row */
} kiln_umap_extras;

typedef struct kiln_umap kiln_umap;

/* extras may be NULL. Options, with umap-learn's meanings and defaults: n_neighbors, n_components, metric,
 * n_epochs, learning_rate, init (spectral, pca or random), min_dist, spread, a and b, repulsion_strength,
 * negative_sample_rate, local_connectivity, set_op_mix_ratio, target_weight and disconnection_distance. Also seed,
 * output_metric, target_metric and target_n_neighbors (of extras' targets), densmap with dens_lambda, dens_frac and dens_var_shift,
 * exact, effort, standardize, column_names (a JSON list), and for a parametric model hidden and decoder (the widths of
 * their layers), batch_size, and patience, target_loss and timeout (in seconds), which end its training early. */
kiln_status kiln_umap_fit(kiln_session *session, kiln_matrix *rows, const char *const *options, const kiln_umap_extras *extras, kiln_umap **model);

/* A parametric model that has trained on, on some rows. */
kiln_status kiln_umap_continue(kiln_session *session, kiln_umap *model, kiln_matrix *rows, const char *const *options,
                               const kiln_umap_extras *extras, kiln_umap **next);

/* The layout of a square matrix of weights. It takes the options of the layout, and the extras' start and progress. */
kiln_status kiln_umap_fit_graph(kiln_session *session, const int32_t *offsets, const int32_t *columns, const float *weights, size_t count,
                                size_t rows, const char *const *options, const kiln_umap_extras *extras, kiln_umap **model);

/* The layout of the intersection, union or difference, as how says, of the graphs of two fits of the same rows. */
kiln_status kiln_umap_combine(kiln_session *session, kiln_umap *first, kiln_umap *second, const char *how, const char *const *options,
                              const kiln_umap_extras *extras, kiln_umap **model);

/* The classic model of the fit's rows followed by these. Options: exact and effort. */
kiln_status kiln_umap_update(kiln_session *session, kiln_umap *model, kiln_matrix *rows, const char *const *options, kiln_umap **next);

/* The positions of the fit's rows, [rows, n_components]. */
kiln_status kiln_umap_embedding(kiln_umap *model, float *positions, size_t capacity);

/* The positions of other rows. A row's does not depend on the rest. Options: exact and effort. */
kiln_status kiln_umap_transform(kiln_session *session, kiln_umap *model, kiln_matrix *rows, const char *const *options,
                                float *positions, size_t capacity);

/* The edges from other rows to those of the fit, in the form of kiln_umap_graph. Options: exact and effort. */
kiln_status kiln_umap_transform_graph(kiln_session *session, kiln_umap *model, kiln_matrix *rows, const char *const *options,
                                      kiln_buffer **offsets, kiln_buffer **columns, kiln_buffer **weights);

/* A row for each of count positions: the weighted mean of the rows that lie near it, or a decoder's output. */
kiln_status kiln_umap_inverse_transform(kiln_session *session, kiln_umap *model, const float *positions, size_t count,
                                        double *rows, size_t capacity);

/* A buffer of doubles: for each row of the fit, the logarithm of its mean squared distance to its neighbours. */
kiln_status kiln_umap_local_radii(kiln_umap *model, kiln_buffer **radii);

/* The symmetric fuzzy graph as compressed sparse rows: int32_t offsets, int32_t columns and float weights. */
kiln_status kiln_umap_graph(kiln_umap *model, kiln_buffer **offsets, kiln_buffer **columns, kiln_buffer **weights);

/* A JSON object with the keys rows, columns, n_components, metric, a, b, parametric, from_graph, connected_components, warnings and losses,
 * isolated_rows (a list) and column_names (a list, or null). */
kiln_status kiln_umap_describe(kiln_umap *model, kiln_buffer **json);

/* The file is GGUF if the path ends in .gguf, and otherwise safetensors. */
kiln_status kiln_umap_save(kiln_umap *model, const char *path);
kiln_status kiln_umap_load(const char *path, kiln_umap **model);

/* The same in memory, as safetensors. */
kiln_status kiln_umap_encode(kiln_umap *model, kiln_buffer **bytes);
kiln_status kiln_umap_decode(kiln_bytes bytes, kiln_umap **model);

kiln_status kiln_umap_free(kiln_umap *model);

typedef struct kiln_hdbscan kiln_hdbscan;

/* Options, with scikit-learn's meanings and defaults: min_cluster_size, min_samples, max_cluster_size, cluster_selection_epsilon,
 * cluster_selection_method (eom or leaf) and allow_single_cluster. Also those of kiln_index_create. */
kiln_status kiln_hdbscan_fit(kiln_session *session, kiln_matrix *rows, const char *const *options, kiln_hdbscan **model);

/* Each row's cluster, with 0 for the largest and -1 for noise, and how firmly it is in it. */
kiln_status kiln_hdbscan_labels(kiln_hdbscan *model, int32_t *labels, float *probabilities, size_t capacity);

/* The same for other rows. */
kiln_status kiln_hdbscan_predict(kiln_session *session, kiln_hdbscan *model, kiln_matrix *rows,
                                 int32_t *labels, float *probabilities, size_t capacity);

/* The model, with its rows, as safetensors. */
kiln_status kiln_hdbscan_encode(kiln_hdbscan *model, kiln_buffer **bytes);
kiln_status kiln_hdbscan_decode(kiln_bytes bytes, kiln_hdbscan **model);

kiln_status kiln_hdbscan_free(kiln_hdbscan *model);

#ifdef __cplusplus
}
#endif

#endif
