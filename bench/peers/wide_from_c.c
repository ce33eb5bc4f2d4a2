// Calls kiln from C for the wide suite: wide_from_c LIBRARY THREADS.
//
// peer.go describes turns, which here start with "turn". A line "case OP INPUTS OPTIONS", which goes on with each
// input's type, rank and shape and then with the options, gets the reply "agrees" if the first output has the bytes of the file "out".
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../../include/kiln/tensor.h"

enum { MOST = 8, WORD = 128 };

static void *library;
#define BIND(name) __typeof__(name) *name##_ = (__typeof__(name) *)dlsym(library, #name)

static void need(int holds, const char *what) {
	if (holds) return;
	fprintf(stderr, "wide_from_c: %s\n", what);
	exit(1);
}

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + 1e-9 * t.tv_nsec;
}

static void *load(const char *path, size_t *size) {
	FILE *file = fopen(path, "rb");
	need(file && fseek(file, 0, SEEK_END) == 0, path);
	*size = (size_t)ftell(file);
	rewind(file);
	void *data = malloc(*size + 1);
	need(data && fread(data, 1, *size, file) == *size && fclose(file) == 0, path);
	return data;
}

int main(int argc, char **argv) {
	need(argc == 3 && (library = dlopen(argv[1], RTLD_NOW)), "usage: wide_from_c LIBRARY THREADS");
	BIND(kiln_session_create);
	BIND(kiln_tensor_create);
	BIND(kiln_tensor_data);
	BIND(kiln_tensor_free);
	BIND(kiln_op_run);
	char word[WORD], op[WORD], settings[MOST][WORD];
	snprintf(word, sizeof word, "threads=%s", argv[2]);
	const char *options[MOST + 1] = {"backend=cpu", word, NULL};
	kiln_session *session;
	need(kiln_session_create_(options, &session) == KILN_OK, "no session");
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("kiln from C");

	kiln_tensor *inputs[MOST], *outputs[MOST];
	size_t input_count = 0, option_count, count, size, wanted;
	while (scanf("%127s", word) == 1) {
		if (strcmp(word, "turn") == 0) {
			int calls, batches;
			double seconds, best = INFINITY;
			need(scanf("%d %d %lf", &calls, &batches, &seconds) == 3, "a bad turn");
			double end = now() + seconds;
			for (int batch = 0; batch < batches || now() < end; batch++) {
				double start = now();
				for (int i = 0; i < calls; i++) {
					need(kiln_op_run_(session, op, options, inputs, input_count, outputs, MOST, &count) == KILN_OK, op);
					while (count > 0) kiln_tensor_free_(outputs[--count]);
				}
				double each = (now() - start) / calls;
				if (each < best) best = each;
			}
			printf("%.9g\n", best);
			continue;
		}
		while (input_count > 0) kiln_tensor_free_(inputs[--input_count]);
		need(scanf("%127s %zu %zu", op, &input_count, &option_count) == 3 && input_count <= MOST && option_count <= MOST, "a bad case");
		for (size_t i = 0, rank; i < input_count; i++) {
			int dtype;
			long long length;
			int64_t shape[KILN_MAX_RANK];
			need(scanf("%d %zu", &dtype, &rank) == 2 && rank <= KILN_MAX_RANK, "a bad input");
			for (size_t axis = 0; axis < rank; shape[axis++] = length) need(scanf("%lld", &length) == 1, "a bad shape");
			snprintf(word, sizeof word, "in%zu", i);
			void *data = load(word, &size);
			need(kiln_tensor_create_(session, dtype, shape, rank, data, size, &inputs[i]) == KILN_OK, word);
			free(data);
		}
		for (size_t i = 0; i < option_count; options[i] = settings[i], i++) need(scanf("%127s", settings[i]) == 1, "a bad option");
		options[option_count] = NULL;
		void *got, *want = load("out", &wanted);
		need(kiln_op_run_(session, op, options, inputs, input_count, outputs, MOST, &count) == KILN_OK, op);
		need(kiln_tensor_data_(outputs[0], &got, &size) == KILN_OK, op);
		puts(size == wanted && memcmp(got, want, size) == 0 ? "agrees" : "differs");
		while (count > 0) kiln_tensor_free_(outputs[--count]);
		free(want);
	}
	return 0;
}
