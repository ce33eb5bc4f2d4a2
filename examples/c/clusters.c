/* Embeds three clusters with UMAP, and counts the points that land beside one of their own.
 *
 *   cc clusters.c $(pkg-config --cflags --libs kiln) -o clusters */
#include <kiln/umap.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 3000, COLUMNS = 20, CLUSTERS = 3 };

static void check(kiln_status status) {
  if (status == KILN_OK) return;
  fprintf(stderr, "kiln: %s\n", kiln_last_error());
  exit(2);
}

int main(void) {
  static float values[ROWS * COLUMNS], positions[ROWS * 2], distances[ROWS * 2];
  static int32_t nearest[ROWS * 2];
  const char *options[] = {"n_neighbors=10", "seed=1", NULL};
  kiln_session *session;
  kiln_matrix *rows, *map;
  kiln_umap *model;
  int together = 0;

  for (int i = 0; i < ROWS * COLUMNS; i++) values[i] = (float)rand() / (float)RAND_MAX + (float)(i / COLUMNS % CLUSTERS);

  check(kiln_session_create(NULL, &session));
  check(kiln_matrix_dense(values, ROWS, COLUMNS, &rows));
  check(kiln_umap_fit(session, rows, options, NULL, &model));
  check(kiln_umap_embedding(model, positions, ROWS * 2));

  check(kiln_matrix_dense(positions, ROWS, 2, &map));
  check(kiln_knn_search(session, map, map, 2, NULL, nearest, distances, ROWS * 2));
  for (int i = 0; i < ROWS; i++) together += nearest[2 * i + 1] % CLUSTERS == i % CLUSTERS;
  printf("%d of %d points lie beside one of their cluster\n", together, ROWS);

  check(kiln_matrix_free(map));
  check(kiln_umap_free(model));
  check(kiln_matrix_free(rows));
  check(kiln_session_free(session));
  return together == ROWS ? 0 : 1;
}
