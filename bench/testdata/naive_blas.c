// A row-major cblas_sgemm, for testing the harness without a real BLAS.
// FAULT is added to every element of the result.
void cblas_sgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                 const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc) {
	if (order != 101 || transpose_a != 111 || transpose_b != 111 || beta != 0) return;
	for (int i = 0; i < m; i++) {
		for (int j = 0; j < n; j++) {
			float sum = 0;
			for (int p = 0; p < k; p++) sum += a[i * lda + p] * b[p * ldb + j];
			c[i * ldc + j] = alpha * sum + FAULT;
		}
	}
}
