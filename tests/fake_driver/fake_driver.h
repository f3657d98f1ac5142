// A stand-in for libcuda.so.1 on machines without a GPU. It runs nothing, but refuses the images
// and launches that the real driver refuses; tests/gpu/doctor-matrix and the launch tests check
// that on a GPU. It shares no code with archd, so that it can catch archd's mistakes.
//
//   FAKE_GPUS     capabilities, such as "12.0,8.6"; the UUID of device N is "GPU-N"
//   FAKE_DRIVER   its CUDA version, such as "12.4"
//   FAKE_REPORT   if set, it prints which entry each function comes from: "cubin 90"
//   FAKE_KEEP     a file that gets that entry
#pragma once

#include <cuda.h>

#include <string>
#include <vector>

namespace fake {

struct Entry {
  bool is_ptx = false;
  int sm = 0;
  char suffix = 0;
  int version = 0;  // The oldest driver that takes it, as cuDriverGetVersion counts.
  bool compressed = false;
  std::string payload;
};

// Reads a fatbin, a cubin or PTX.
CUresult ReadImage(const char* image, std::vector<Entry>& entries);
// The entry that a device takes.
CUresult Choose(const std::vector<Entry>& entries, int sm, int driver, const Entry*& chosen);
// Whether the entry defines `symbol`. A compressed one is taken to define everything.
bool Defines(const Entry& entry, const std::string& symbol);

}  // namespace fake
