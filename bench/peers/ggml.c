// A peer that times ggml's product of quantised weights with one vector, on a
// thread pool that outlives the calls. peer.go describes the protocol.
//
// Usage: ggml plain|repacked|quantize TYPE N K THREADS BASE VARIANT...
//
// TYPE is ggml's number, BASE is libggml-base, and of the VARIANTs of libggml-cpu
// it takes the one that rates itself best here. It reads the files "w" [N, K] in
// blocks and "x" [K] in float32. "repacked" lets ggml interleave the rows first,
// as llama.cpp does. "quantize" only prints ggml's blocks for a float32 "w".
//
// The package has no headers, so the functions are looked up as they are called.
#include <dlfcn.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TYPE_F32 = 0, LOG_ERROR = 4, CONTEXT_BYTES = 16 << 20, POOL_PARAMS_WORDS = 512 };

struct init_params {
	size_t size;
	void *memory;
	bool no_alloc;
};

static void fail(const char *what, const char *why) {
	fprintf(stderr, "ggml: %s: %s\n", what, why);
	exit(2);
}

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static void *library;

static void *find(const char *name) {
	void *function = dlsym(library, name);
	if (!function) fail(name, dlerror());
	return function;
}

#define FUNCTION(result, name, ...) ((result(*)(__VA_ARGS__))find(#name))

static const char *open_best(char **paths, int count) {
	const char *best = NULL;
	for (int i = 0, top = 0; i < count; i++) {
		if (!(library = dlopen(paths[i], RTLD_NOW))) fail(paths[i], dlerror());
		int score = FUNCTION(int, ggml_backend_score, void)();
		if (score > top) top = score, best = paths[i];
		dlclose(library);
	}
	if (!best || !(library = dlopen(best, RTLD_NOW))) fail("libggml-cpu", "no variant runs here");
	return strrchr(best, '-') + 1;
}

static void *load(const char *path, size_t size) {
	void *data = malloc(size);
	FILE *f = fopen(path, "rb");
	if (!data || !f || fread(data, 1, size, f) != size) fail(path, "cannot read it");
	fclose(f);
	return data;
}

static int emit(const void *data, size_t size) {
	if (fwrite(data, 1, size, stdout) != size || fflush(stdout) != 0) fail("the result", "cannot write it");
	return 0;
}

static void *new_context(void) {
	return FUNCTION(void *, ggml_init, struct init_params)((struct init_params){CONTEXT_BYTES, NULL, true});
}

static void allocate(void *context, void *buffer_type) {
	if (!FUNCTION(void *, ggml_backend_alloc_ctx_tensors_from_buft, void *, void *)(context, buffer_type)) {
		fail("allocating", "out of memory");
	}
}

static void *load_matrix(const char *path, int type, int64_t rows, int64_t k, void *buffer_type) {
	void *context = new_context();
	void *t = FUNCTION(void *, ggml_new_tensor_2d, void *, int, int64_t, int64_t)(context, type, k, rows);
	size_t size = FUNCTION(size_t, ggml_nbytes, void *)(t);
	allocate(context, buffer_type);
	FUNCTION(void, ggml_backend_tensor_set, void *, void *, size_t, size_t)(t, load(path, size), 0, size);
	return t;
}

static void *new_backend(int threads) {
	uint64_t params[POOL_PARAMS_WORDS];
	void *backend = FUNCTION(void *, ggml_backend_cpu_init, void)();
	FUNCTION(void, ggml_threadpool_params_init, void *, int)(params, threads);
	FUNCTION(void, ggml_backend_cpu_set_n_threads, void *, int)(backend, threads);
	void *pool = FUNCTION(void *, ggml_threadpool_new, void *)(params);
	FUNCTION(void, ggml_backend_cpu_set_threadpool, void *, void *)(backend, pool);
	return backend;
}

// Returns the buffer type that interleaves rows. This build has its kernels but
// leaves it out of the std::vector that products consult, so it is added there.
static void *repacking_buffer_type(void) {
	void *type = FUNCTION(void *, _Z35ggml_backend_cpu_repack_buffer_typev, void)();
	struct {
		void **begin, **end, **capacity;
	} *types = FUNCTION(void *, _Z39ggml_backend_cpu_get_extra_buffer_typesv, void)();
	if (types->begin == types->end) {
		if (!(types->begin = malloc(sizeof type))) fail("allocating", "out of memory");
		*types->begin = type;
		types->end = types->capacity = types->begin + 1;
	}
	return type;
}

static void log_errors(int level, const char *text, void *unused) {
	(void)unused;
	if (level == LOG_ERROR) fputs(text, stderr);
}

int main(int argc, char **argv) {
	if (argc < 8) fail("usage", "ggml plain|repacked|quantize TYPE N K THREADS BASE VARIANT...");
	const char *mode = argv[1];
	int type = atoi(argv[2]);
	int64_t n = atoi(argv[3]), k = atoi(argv[4]);
	if (!dlopen(argv[6], RTLD_NOW | RTLD_GLOBAL)) fail(argv[6], dlerror());
	const char *variant = open_best(argv + 7, argc - 7);
	FUNCTION(void, ggml_log_set, void (*)(int, const char *, void *), void *)(log_errors, NULL);
	void *backend = new_backend(atoi(argv[5]));

	if (strcmp(mode, "quantize") == 0) {
		float *w = load("w", n * k * sizeof(float));
		void *blocks = load("w", n * k * sizeof(float)); // more than enough room
		return emit(blocks, FUNCTION(size_t, ggml_quantize_chunk, int, float *, void *, int64_t, int64_t, int64_t,
		                             float *)(type, w, blocks, 0, n, k, NULL));
	}
	void *plain = FUNCTION(void *, ggml_backend_cpu_buffer_type, void)(), *for_weights = plain;
	if (strcmp(mode, "repacked") == 0) for_weights = repacking_buffer_type();
	void *w = load_matrix("w", type, n, k, for_weights), *x = load_matrix("x", TYPE_F32, 1, k, plain);
	void *context = new_context(), *graph = FUNCTION(void *, ggml_new_graph, void *)(context);
	void *y = FUNCTION(void *, ggml_mul_mat, void *, void *, void *)(context, w, x);
	FUNCTION(void, ggml_build_forward_expand, void *, void *)(graph, y);
	allocate(context, plain);
	int (*compute)(void *, void *) = FUNCTION(int, ggml_backend_graph_compute, void *, void *);
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("ggml (%.*s, %s)\n", (int)strcspn(variant, "."), variant, mode);

	int calls, batches;
	double seconds;
	while (scanf("%d %d %lf", &calls, &batches, &seconds) == 3) {
		double best = INFINITY, end = now() + seconds;
		for (int batch = 0; batch < batches || now() < end; batch++) {
			double start = now();
			for (int i = 0; i < calls; i++) {
				if (compute(backend, graph) != 0) fail("the graph", "it failed");
			}
			double each = (now() - start) / calls;
			if (each < best) best = each;
		}
		printf("%.9g\n", best);
	}
	return emit(FUNCTION(void *, ggml_get_data, void *)(y), n * sizeof(float));
}
