// Measures what this machine can do at best, on some threads.
//
// Usage: peak UNIT THREADS 512|256 [BYTES]
//
// It prints the unit's multiplications a second with vectors of at most so many bits,
// or 0 if the machine lacks it. The unit "read" prints the bytes a second at which
// a block of BYTES can be read again and again.
#include <immintrin.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { TRIPS = 20000, CHAINS = 12, MAX_THREADS = 1024 };

// A loop runs so many independent chains of one step that no latency shows.
#define EACH(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9) step(10) step(11)
#define ZERO(i) "vpxor %%xmm" #i ",%%xmm" #i ",%%xmm" #i ";"
#define LOOP(name, step)                                                                                      \
	static void name(const char *data, size_t size) {                                                     \
		(void)data, (void)size;                                                                       \
		long trips = TRIPS;                                                                           \
		__asm__ volatile(EACH(ZERO) ZERO(14) "1:" EACH(step) "dec %0; jnz 1b; vzeroupper"             \
		                 : "+r"(trips)::"cc", "rax", "rcx", "rdx", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", \
		                   "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm14");                        \
	}
#define FMA512(i) "vfmadd231ps %%zmm14,%%zmm14,%%zmm" #i ";"
#define FMA256(i) "vfmadd231ps %%ymm14,%%ymm14,%%ymm" #i ";"
#define BF512(i) "vdpbf16ps %%zmm14,%%zmm14,%%zmm" #i ";"
#define VNNI512(i) "vpdpbusd %%zmm14,%%zmm14,%%zmm" #i ";"
#define PAIRS256(i) "vpmaddubsw %%ymm14,%%ymm14,%%ymm" #i ";"
#define IFMA512(i) "vpmadd52luq %%zmm14,%%zmm14,%%zmm" #i ";"
#define WORDS512(i) "vpmulld %%zmm14,%%zmm14,%%zmm" #i ";"
#define WORDS256(i) "vpmulld %%ymm14,%%ymm14,%%ymm" #i ";"
#define MULX(i) "mulx %%rdx,%%rax,%%rcx;"
LOOP(fma512, FMA512)
LOOP(fma256, FMA256)
LOOP(bf512, BF512)
LOOP(vnni512, VNNI512)
LOOP(pairs256, PAIRS256)
LOOP(ifma512, IFMA512)
LOOP(words512, WORDS512)
LOOP(words256, WORDS256)
LOOP(mulx, MULX)

// Several streams at once keep more lines in flight than one does.
enum { STREAMS = 4 };
#define READ(name, isa, type, step)                                                             \
	__attribute__((target(isa))) static void name(const char *data, size_t size) {          \
		for (size_t at = 0; at < size / STREAMS; at += step)                            \
			_Pragma("GCC unroll 4") for (int s = 0; s < STREAMS; s++)               \
				(void)*(const volatile type *)(data + s * (size / STREAMS) + at); \
	}
READ(read512, "avx512f", __m512i, 64)
READ(read256, "avx2", __m256i, 32)

static void (*loop)(const char *, size_t);
static size_t share;
static pthread_barrier_t start;

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

// work finds a thread's loops a second, in its fastest batch, as the cases are timed.
static void *work(void *rate) {
	char *data = mmap(NULL, share + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED) exit(2);
	madvise(data, share, MADV_HUGEPAGE);
	memset(data, 1, share);
	pthread_barrier_wait(&start);
	for (double end = now() + 0.1; now() < end;) {
		double began = now(), loops = 0;
		do {
			for (size_t bytes = 0; bytes < 1 << 20; bytes += share ? share : 1 << 20, loops++) loop(data, share);
		} while (now() - began < 2e-3);
		if ((loops /= now() - began) > *(double *)rate) *(double *)rate = loops;
	}
	return NULL;
}

int main(int argc, char **argv) {
	int threads = argc >= 4 ? atoi(argv[2]) : 0;
	if (threads < 1 || threads > MAX_THREADS) return fputs("usage: peak UNIT THREADS 512|256 [BYTES]\n", stderr), 2;
	int wide = atoi(argv[3]) == 512 && __builtin_cpu_supports("avx512f"), avx2 = __builtin_cpu_supports("avx2");
	if (argc > 4) share = (strtoull(argv[4], NULL, 10) / (size_t)threads + 255) & ~(size_t)255;
	const double steps = (double)TRIPS * CHAINS;
	// The first that is present counts. A whole integer product is a low and a high half.
	const struct {
		const char *unit;
		int present;
		void (*loop)(const char *, size_t);
		double count;
	} units[] = {
		{"float32", wide, fma512, 16 * steps},
		{"float32", avx2, fma256, 8 * steps},
		{"bfloat16", wide && __builtin_cpu_supports("avx512bf16"), bf512, 32 * steps},
		{"int8", wide && __builtin_cpu_supports("avx512vnni"), vnni512, 64 * steps},
		{"int8", avx2, pairs256, 32 * steps},
		{"int32", wide, words512, 16 / 2 * steps},
		{"int32", avx2, words256, 8 / 2 * steps},
		{"int52", wide && __builtin_cpu_supports("avx512ifma"), ifma512, 8 / 2 * steps},
		{"int64", avx2, mulx, steps},
		{"read", wide, read512, (double)share},
		{"read", avx2, read256, (double)share},
	};
	double total = 0;
	for (size_t u = 0; u < sizeof units / sizeof *units && !loop; u++) {
		if (strcmp(units[u].unit, argv[1]) != 0 || !units[u].present) continue;
		static pthread_t ids[MAX_THREADS];
		static double rates[MAX_THREADS];
		loop = units[u].loop;
		pthread_barrier_init(&start, NULL, (unsigned)threads);
		for (int i = 0; i < threads; i++)
			if (pthread_create(&ids[i], NULL, work, &rates[i]) != 0) return 2;
		for (int i = 0; i < threads; i++) pthread_join(ids[i], NULL), total += rates[i] * units[u].count;
	}
	return printf("%g\n", total) < 0;
}
