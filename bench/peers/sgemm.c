// A peer that times cblas_sgemm of one BLAS library. It is C so that no binding
// stands between the clock and the library. peer.go describes the protocol.
//
// Usage: sgemm LIBRARY M K N
//
// It reads the row-major float32 files "a" [M, K] and "b" [K, N].
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, PAGE = 4096 };

typedef void sgemm_fn(int order, int transpose_a, int transpose_b, int m, int n, int k,
                      float alpha, const float *a, int lda, const float *b, int ldb,
                      float beta, float *c, int ldc);

static void fail(const char *what, const char *why) {
	fprintf(stderr, "sgemm: %s: %s\n", what, why);
	exit(2);
}

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static float *allocate(size_t count) {
	void *p = NULL;
	if (posix_memalign(&p, PAGE, count * sizeof(float)) != 0) fail("allocating", "out of memory");
	return p;
}

static float *load(const char *path, size_t count) {
	float *values = allocate(count);
	FILE *f = fopen(path, "rb");
	if (!f || fread(values, sizeof(float), count, f) != count) fail(path, "cannot read it");
	fclose(f);
	return values;
}

static void print_name(void *library, const char *path) {
	char *(*openblas_config)(void) = (char *(*)(void))dlsym(library, "openblas_get_config");
	char *(*openblas_core)(void) = (char *(*)(void))dlsym(library, "openblas_get_corename");
	void (*mkl_version)(char *, int) = (void (*)(char *, int))dlsym(library, "MKL_Get_Version_String");
	char text[256] = "", version[32] = "";
	if (openblas_config && openblas_core) {
		sscanf(openblas_config(), "OpenBLAS %31s", version);
		printf("OpenBLAS %s (%s)\n", version, openblas_core());
	} else if (mkl_version) {
		mkl_version(text, sizeof text - 1);
		sscanf(text, "%*[^0-9]%31[0-9.]", version);
		printf("MKL %s\n", version);
	} else {
		printf("%s\n", path);
	}
}

int main(int argc, char **argv) {
	if (argc != 5) fail("usage", "sgemm LIBRARY M K N");
	void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
	sgemm_fn *sgemm = library ? (sgemm_fn *)dlsym(library, "cblas_sgemm") : NULL;
	if (!sgemm) fail(argv[1], dlerror());
	int m = atoi(argv[2]), k = atoi(argv[3]), n = atoi(argv[4]);
	size_t outputs = (size_t)m * n;
	float *a = load("a", (size_t)m * k), *b = load("b", (size_t)k * n), *c = allocate(outputs);
	setvbuf(stdout, NULL, _IOLBF, 0);
	print_name(library, argv[1]);

	int calls, batches;
	double seconds;
	while (scanf("%d %d %lf", &calls, &batches, &seconds) == 3) {
		double best = INFINITY, end = now() + seconds;
		for (int batch = 0; batch < batches || now() < end; batch++) {
			double start = now();
			for (int i = 0; i < calls; i++) {
				sgemm(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, m, n, k, 1, a, k, b, n, 0, c, n);
			}
			double each = (now() - start) / calls;
			if (each < best) best = each;
		}
		printf("%.9g\n", best);
	}
	if (fwrite(c, sizeof(float), outputs, stdout) != outputs || fflush(stdout) != 0) {
		fail("the result", "cannot write it");
	}
	return 0;
}
