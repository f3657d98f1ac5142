#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <cstdio>

int main() {
  thrust::device_vector<int> values(1000);
  thrust::sequence(values.rbegin(), values.rend());
  thrust::sort(values.begin(), values.end());
  std::printf("%d %d\n", thrust::reduce(values.begin(), values.end()), 1500 * int(values[999]));
}
