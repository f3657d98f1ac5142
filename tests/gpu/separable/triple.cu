__device__ int Triple(int value) { return 3 * value; }
