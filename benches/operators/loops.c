/* The peers of the operators that no library has as one call. */

#include <math.h>

void adam(int n, float lr, int step, const float *restrict g, float *restrict w, float *restrict m,
          float *restrict v, int threads) {
    float c1 = 1 - powf(0.9f, step), c2 = 1 - powf(0.999f, step);
#pragma omp parallel for simd num_threads(threads)
    for (int i = 0; i < n; i++) {
        m[i] = 0.9f * m[i] + 0.1f * g[i];
        v[i] = 0.999f * v[i] + 0.001f * g[i] * g[i];
        w[i] = w[i] * (1 - lr * 0.01f) - lr * (m[i] / c1) / (sqrtf(v[i] / c2) + 1e-8f);
    }
}

void layer_norm_backward(int rows, int n, const float *restrict x, const float *restrict w,
                         const float *restrict mean, const float *restrict rstd,
                         const float *restrict dy, float *restrict dx, float *restrict dw,
                         float *restrict db, int threads) {
    for (int e = 0; e < n; e++) dw[e] = db[e] = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : dw[:n], db[:n])
    for (int m = 0; m < rows; m++) {
        float a = 0, b = 0, centre = mean[m], scale = rstd[m];
#pragma omp simd reduction(+ : a, b)
        for (int e = 0; e < n; e++) {
            float weighted = dy[m * n + e] * w[e];
            a += weighted;
            b += weighted * (x[m * n + e] - centre) * scale;
        }
        a /= n;
        b /= n;
#pragma omp simd
        for (int e = 0; e < n; e++) {
            float hat = (x[m * n + e] - centre) * scale, gradient = dy[m * n + e];
            dx[m * n + e] = scale * (gradient * w[e] - a - hat * b);
            dw[e] += gradient * hat;
            db[e] += gradient;
        }
    }
}
