/* Holds libkiln to the rules in accel.h. It is both C99 and C++17. The Python tests cover each domain's results. */
#define _POSIX_C_SOURCE 200809L
#include <kiln/backend.h>
#include <kiln/crypto.h>
#include <kiln/fhe.h>
#include <kiln/onnx.h>
#include <kiln/sparse.h>
#include <kiln/umap.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect(int holds, const char *what, int line) {
  if (holds) return;
  fprintf(stderr, "contract.c:%d: %s (last error: %s)\n", line, what, kiln_last_error());
  exit(1);
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == KILN_OK)
#define FAILS(status, words, call) EXPECT((call) == (status) && strstr(kiln_last_error(), words) != NULL)

static kiln_session *session;
static const int64_t two_by_two[] = {2, 2};

static kiln_tensor *square(float scale) {
  const float values[] = {scale, 2 * scale, 3 * scale, 4 * scale};
  kiln_tensor *t;
  OK(kiln_tensor_create(session, KILN_FLOAT32, two_by_two, 2, values, sizeof values, &t));
  return t;
}

static void multiply(float scale) {
  kiln_tensor *a = square(1), *b = square(scale), *c;
  float got[4];
  OK(kiln_matmul(session, a, b, &c));
  OK(kiln_tensor_read(c, got, sizeof got));
  EXPECT(got[0] == 7 * scale && got[1] == 10 * scale && got[2] == 15 * scale && got[3] == 22 * scale);
  OK(kiln_tensor_free(a));
  OK(kiln_tensor_free(b));
  OK(kiln_tensor_free(c));
}

/* With ones for the cotangent of a b, the gradients are the row sums of b and the column sums of a. */
static void gradients_outlive_their_tape(void) {
  const float ones[] = {1, 1, 1, 1};
  kiln_tensor *wrt[2], *product, *cotangent, *gradients[2];
  kiln_session *tape;
  float got[4];
  int i;
  wrt[0] = square(1);
  wrt[1] = square(10);
  OK(kiln_tensor_create(session, KILN_FLOAT32, two_by_two, 2, ones, sizeof ones, &cotangent));
  OK(kiln_session_record(session, &tape));
  OK(kiln_matmul(tape, wrt[0], wrt[1], &product));
  FAILS(KILN_ERR_ARGUMENT, "Record", kiln_vjp(session, &product, &cotangent, 1, wrt, 2, gradients));
  EXPECT(gradients[0] == NULL && gradients[1] == NULL);
  FAILS(KILN_ERR_ARGUMENT, "cotangents is NULL", kiln_vjp(tape, &product, NULL, 1, wrt, 2, gradients));
  FAILS(KILN_ERR_ARGUMENT, "not reached", kiln_vjp(tape, &product, &cotangent, 1, &cotangent, 1, gradients));
  OK(kiln_vjp(tape, &product, &cotangent, 1, wrt, 2, gradients));
  OK(kiln_session_free(tape));
  OK(kiln_tensor_read(product, got, sizeof got));
  OK(kiln_tensor_read(gradients[0], got, sizeof got));
  EXPECT(got[0] == 30 && got[1] == 70 && got[2] == 30 && got[3] == 70);
  OK(kiln_tensor_read(gradients[1], got, sizeof got));
  EXPECT(got[0] == 4 && got[1] == 4 && got[2] == 6 && got[3] == 6);
  for (i = 0; i < 2; i++) {
    OK(kiln_tensor_free(wrt[i]));
    OK(kiln_tensor_free(gradients[i]));
  }
  OK(kiln_tensor_free(product));
  OK(kiln_tensor_free(cotangent));
}

static void bad_handles(void) {
  kiln_tensor *a = square(1), *freed = square(1), *c = a;
  OK(kiln_tensor_free(freed));
  FAILS(KILN_ERR_HANDLE, "NULL", kiln_matmul(NULL, a, a, &c));
  EXPECT(c == NULL);
  FAILS(KILN_ERR_HANDLE, "b is NULL", kiln_matmul(session, a, NULL, &c));
  FAILS(KILN_ERR_HANDLE, "freed", kiln_matmul(session, freed, a, &c));
  FAILS(KILN_ERR_HANDLE, "freed", kiln_tensor_free(freed));
  FAILS(KILN_ERR_HANDLE, "another kind", kiln_matmul(session, (kiln_tensor *)session, a, &c));
  FAILS(KILN_ERR_HANDLE, "another kind", kiln_umap_free((kiln_umap *)a));
  FAILS(KILN_ERR_HANDLE, "no handle", kiln_matmul(session, (kiln_tensor *)&c, a, &c));
  FAILS(KILN_ERR_ARGUMENT, "NULL", kiln_matmul(session, a, a, NULL));
  OK(kiln_tensor_free(NULL));
  OK(kiln_tensor_free(a));
}

static void bad_arrays(void) {
  const int64_t huge[] = {INT64_MAX, INT64_MAX}, negative[] = {-1};
  const char *unknown[] = {"colour=red", NULL};
  float values[5] = {0};
  kiln_tensor *a = square(1), *t;
  kiln_session *other;
  kiln_matrix *m;
  size_t count;
  FAILS(KILN_ERR_BUFFER, "needs 16", kiln_tensor_read(a, values, 15));
  FAILS(KILN_ERR_ARGUMENT, "NULL", kiln_tensor_read(a, NULL, 16));
  FAILS(KILN_ERR_SHAPE, "", kiln_tensor_create(session, KILN_FLOAT32, two_by_two, 2, values, 12, &t));
  EXPECT(kiln_tensor_create(session, KILN_FLOAT32, huge, 2, values, 16, &t) != KILN_OK);
  EXPECT(kiln_tensor_create(session, KILN_FLOAT32, negative, 1, values, 16, &t) != KILN_OK);
  FAILS(KILN_ERR_DTYPE, "99", kiln_tensor_create(session, 99, two_by_two, 2, values, 16, &t));
  FAILS(KILN_ERR_ARGUMENT, "align", kiln_tensor_wrap(session, KILN_FLOAT32, two_by_two, 2, (char *)values + 1, 16, &t));
  FAILS(KILN_ERR_ARGUMENT, "too many", kiln_matrix_dense(values, SIZE_MAX, 2, &m));
  FAILS(KILN_ERR_ARGUMENT, "colour", kiln_session_create(unknown, &other));
  FAILS(KILN_ERR_ARGUMENT, "nonsense", kiln_op_run(session, "nonsense", NULL, &a, 1, &t, 1, &count));
  FAILS(KILN_ERR_BUFFER, "outputs", kiln_op_run(session, "relu", NULL, &a, 1, &t, 0, &count));
  EXPECT(count == 1);
  OK(kiln_tensor_free(a));
}

static void integers_neither_wrap_in_sums_nor_divide_by_zero(void) {
  const uint8_t values[] = {200, 100, 0, 0};
  kiln_tensor *in[2], *out;
  uint64_t sum;
  size_t count;
  OK(kiln_tensor_create(session, KILN_UINT8, two_by_two, 2, values, sizeof values, in));
  OK(kiln_op_run(session, "sum", NULL, in, 1, &out, 1, &count));
  OK(kiln_tensor_read(out, &sum, sizeof sum));
  EXPECT(sum == 300);
  OK(kiln_tensor_free(out));
  in[1] = in[0];
  FAILS(KILN_ERR_ARGUMENT, "division by zero", kiln_op_run(session, "div", NULL, in, 2, &out, 1, &count));
  OK(kiln_tensor_free(in[0]));
}

static void arrays_go_in_and_out_in_one_call(void) {
  float values[] = {4, 3, 1, 2}, sorted[4];
  const char *const options[] = {"axis=1", NULL};
  kiln_array in = {KILN_FLOAT32, 2, {2, 2}, values, sizeof values, NULL}, out[2];
  size_t count;
  memset(out, 0, sizeof out);
  out[0].data = sorted, out[0].size = sizeof sorted;
  OK(kiln_op_run_arrays(session, "sort", options, &in, 1, out, 2, &count));
  EXPECT(count == 2 && out[0].owner == NULL && sorted[0] == 3 && sorted[3] == 2);
  EXPECT(out[1].dtype == KILN_INT32 && out[1].rank == 2 && out[1].shape[1] == 2 && out[1].size == 16);
  EXPECT(((int32_t *)out[1].data)[0] == 1 && ((int32_t *)out[1].data)[2] == 0);
  OK(kiln_tensor_free(out[1].owner));
  out[1].size = 0;
  FAILS(KILN_ERR_BUFFER, "outputs", kiln_op_run_arrays(session, "sort", options, &in, 1, out, 1, &count));
  in.size = 12;
  FAILS(KILN_ERR_SHAPE, "", kiln_op_run_arrays(session, "sort", options, &in, 1, out, 2, &count));
  in.rank = KILN_MAX_RANK + 1;
  FAILS(KILN_ERR_SHAPE, "axes", kiln_op_run_arrays(session, "sort", options, &in, 1, out, 2, &count));
  EXPECT(out[1].owner == NULL);
}

static void wrapped_memory_is_not_copied(void) {
  float values[] = {1, -2, 3, -4};
  kiln_tensor *t;
  void *data;
  size_t size;
  OK(kiln_tensor_wrap(session, KILN_FLOAT32, two_by_two, 2, values, sizeof values, &t));
  OK(kiln_tensor_data(t, &data, &size));
  EXPECT(data == values && size == sizeof values);
  OK(kiln_tensor_free(t));
}

static void sessions_end_and_cancel(void) {
  const char *options[] = {"backend=cpu", "memory_limit=4000", NULL};
  static const float zeros[1024] = {0};
  const int64_t long_shape[] = {1024};
  kiln_session *own, *derived;
  kiln_tensor *a, *c;
  int32_t available;
  OK(kiln_backend_available("cpu", &available));
  EXPECT(available == 1);
  OK(kiln_session_create(options, &own));
  FAILS(KILN_ERR_MEMORY, "4000", kiln_tensor_create(own, KILN_FLOAT32, long_shape, 1, zeros, sizeof zeros, &a));
  OK(kiln_session_derive(own, &derived));
  OK(kiln_tensor_create(derived, KILN_FLOAT32, two_by_two, 2, zeros, 16, &a));
  OK(kiln_session_cancel(derived));
  FAILS(KILN_ERR_CANCELLED, "cancel", kiln_matmul(derived, a, a, &c));
  OK(kiln_session_free(derived));
  OK(kiln_matmul(own, a, a, &c));
  OK(kiln_tensor_free(c));
  OK(kiln_session_free(own));
  FAILS(KILN_ERR_HANDLE, "after Close", kiln_matmul(session, a, a, &c));
  OK(kiln_tensor_free(a));
}

/* Each thread computes its own product, and must read back its own message. */
static void *work(void *argument) {
  int id = *(int *)argument;
  char name[32];
  snprintf(name, sizeof name, "thread-%d-op", id);
  for (int i = 0; i < 500; i++) {
    size_t count;
    multiply((float)id);
    FAILS(KILN_ERR_ARGUMENT, name, kiln_op_run(session, name, NULL, NULL, 0, NULL, 0, &count));
  }
  return NULL;
}

static void many_threads(void) {
  enum { THREADS = 32 };
  pthread_t threads[THREADS];
  int ids[THREADS];
  for (int i = 0; i < THREADS; i++) {
    ids[i] = i;
    EXPECT(pthread_create(&threads[i], NULL, work, &ids[i]) == 0);
  }
  for (int i = 0; i < THREADS; i++) EXPECT(pthread_join(threads[i], NULL) == 0);
}

static long peak_kib(void) {
  struct rusage usage;
  EXPECT(getrusage(RUSAGE_SELF, &usage) == 0);
  return usage.ru_maxrss;
}

/* A leak of 16 bytes a call would add 16 MB. */
static void memory_is_flat(void) {
  long before = 0;
  for (int i = -250000; i < 1000000; i++) {
    kiln_tensor *t = square(1);
    void *data;
    size_t size;
    OK(kiln_tensor_data(t, &data, &size));
    OK(kiln_tensor_free(t));
    if (i == 0) before = peak_kib();
  }
  printf("a million tensors raised the peak from %ld to %ld KiB\n", before, peak_kib());
  EXPECT(peak_kib() - before < 12000);
}

static void fork_is_refused(void) {
  int status;
  pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(kiln_session_sync(session) == KILN_ERR_FORKED && strstr(kiln_last_error(), "forked") != NULL ? 0 : 1);
  }
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void sized_structs_and_cancelled_keys(void) {
  const float values[] = {0, 1, 3, 7, 12, 20};
  const char *const exact[] = {"exact=true", NULL}, *const unknown[] = {"speed=1", NULL};
  float positions[12];
  kiln_matrix *rows;
  kiln_umap *model;
  kiln_umap_extras extras;
  kiln_session *cancelled;
  kiln_tfhe_key *secret, *key;
  OK(kiln_matrix_dense(values, 6, 1, &rows));
  memset(&extras, 0, sizeof extras);
  extras.size = sizeof extras + 8;
  FAILS(KILN_ERR_ARGUMENT, "extras: got the size", kiln_umap_fit(session, rows, NULL, &extras, &model));
  extras.size = 0;
  OK(kiln_umap_fit(session, rows, NULL, &extras, &model));
  OK(kiln_umap_transform(session, model, rows, exact, positions, 12));
  FAILS(KILN_ERR_ARGUMENT, "speed", kiln_umap_transform(session, model, rows, unknown, positions, 12));
  OK(kiln_umap_free(model));
  OK(kiln_matrix_free(rows));

  OK(kiln_session_derive(session, &cancelled));
  OK(kiln_session_cancel(cancelled));
  OK(kiln_tfhe_generate("gates", &secret));
  FAILS(KILN_ERR_CANCELLED, "cancel", kiln_tfhe_derive(cancelled, secret, "public", &key));
  OK(kiln_tfhe_key_free(secret));
  OK(kiln_session_free(cancelled));
}

static void signed_integers_are_encrypted(void) {
  const int64_t values[] = {-7, 6};
  kiln_tfhe_key *secret;
  kiln_tfhe_value *plain, *x;
  size_t count, bits;
  int32_t is_signed;
  uint64_t value;
  OK(kiln_tfhe_generate("integers", &secret));
  OK(kiln_tfhe_plain((const uint64_t *)values, 2, 1, &plain));
  FAILS(KILN_ERR_ARGUMENT, "does not fit", kiln_tfhe_encrypt_integers(secret, plain, 4, 0, &x));
  OK(kiln_tfhe_encrypt_integers(secret, plain, 4, 1, &x));
  OK(kiln_tfhe_describe(x, &count, &bits, &is_signed));
  EXPECT(count == 2 && bits == 4 && is_signed);
  FAILS(KILN_ERR_ARGUMENT, "signed", kiln_tfhe_decrypt_uint(secret, x, &value));
  OK(kiln_tfhe_value_free(x));
  OK(kiln_tfhe_value_free(plain));
  OK(kiln_tfhe_key_free(secret));
}

/* A graph of y = Neg(x), with the outputs y and x. */
static void models_run(void) {
  static const char file[] = "\x3a\x1c\x0a\x0b\x0a\x01x\x12\x01y\x22\x03Neg\x5a\x03\x0a\x01x\x62\x03\x0a\x01y\x62\x03\x0a\x01x\x42\x02\x10\x11";
  kiln_bytes bytes = {file, sizeof file - 1};
  float values[] = {1, 2, 3, 4}, got[4];
  kiln_tensor *x, *outputs[2];
  kiln_onnx *model, *none;
  int i;
  OK(kiln_onnx_decode(session, bytes, NULL, &model));
  OK(kiln_tensor_wrap(session, KILN_FLOAT32, two_by_two, 2, values, sizeof values, &x));
  FAILS(KILN_ERR_BUFFER, "outputs", kiln_onnx_run(session, model, &x, 1, outputs, 1));
  FAILS(KILN_ERR_ARGUMENT, "got 0 inputs", kiln_onnx_run(session, model, NULL, 0, outputs, 2));
  OK(kiln_onnx_run(session, model, &x, 1, outputs, 2));
  OK(kiln_tensor_free(x));
  OK(kiln_onnx_free(model));
  values[3] = 0;
  for (i = 0; i < 2; i++) {
    OK(kiln_tensor_read(outputs[i], got, sizeof got));
    EXPECT(got[3] == (i == 0 ? -4 : 4));
    OK(kiln_tensor_free(outputs[i]));
  }
  bytes.size = 20;
  FAILS(KILN_ERR_FORMAT, "cut short", kiln_onnx_decode(session, bytes, NULL, &none));
  FAILS(KILN_ERR_FILE, "absent.onnx", kiln_onnx_load(session, "absent.onnx", NULL, &none));
}

int main(void) {
  const char *version;
  OK(kiln_version(&version));
  EXPECT(strcmp(version, KILN_VERSION) == 0);
  OK(kiln_session_create(NULL, &session));
  memory_is_flat();
  multiply(1);
  gradients_outlive_their_tape();
  models_run();
  bad_handles();
  bad_arrays();
  sized_structs_and_cancelled_keys();
  signed_integers_are_encrypted();
  integers_neither_wrap_in_sums_nor_divide_by_zero();
  arrays_go_in_and_out_in_one_call();
  wrapped_memory_is_not_copied();
  sessions_end_and_cancel();
  many_threads();
  fork_is_refused();
  OK(kiln_session_free(session));
  return 0;
}
