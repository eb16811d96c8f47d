/* Fits amplitude * exp(-rate * time) to each voxel's samples, which span the times from 0 to 1. */
extern "C" __global__ void fit_decay(const float *volume, int voxels, int samples, int steps,
                                     float2 *fits)
{
    int voxel = blockIdx.x * blockDim.x + threadIdx.x;
    if (voxel >= voxels) {
        return;
    }
    const float *signal = volume + (size_t)voxel * samples;
    float amplitude = signal[0];
    float rate = 2;
    for (int step = 0; step < steps; step++) {
        /* Gauss-Newton: solve [a b; b c] change = [p q]. */
        float a = 0, b = 0, c = 0, p = 0, q = 0;
        for (int sample = 0; sample < samples; sample++) {
            float time = (float)sample / samples;
            float by_amplitude = expf(-rate * time);
            float by_rate = -amplitude * time * by_amplitude;
            float residual = signal[sample] - amplitude * by_amplitude;
            a += by_amplitude * by_amplitude;
            b += by_amplitude * by_rate;
            c += by_rate * by_rate;
            p += by_amplitude * residual;
            q += by_rate * residual;
        }
        float determinant = a * c - b * b;
        amplitude += (c * p - b * q) / determinant;
        rate += (a * q - b * p) / determinant;
    }
    fits[voxel] = make_float2(amplitude, rate);
}
