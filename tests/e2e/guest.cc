// A program that brings its own Protobuf: archd-guest LIBRARY... opens the libraries in that order
// with RTLD_GLOBAL, fetches k.cu through libarchd, and prints what is then mapped.
#include <archd/archd.h>
#include <dlfcn.h>

#include <fstream>
#include <iostream>

#define ARCHD_FIND(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name))

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    if (dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL) == nullptr) std::cerr << dlerror();
  }
  archd_client* client = nullptr;
  archd_batch* batch = nullptr;
  archd_image* image = nullptr;
  const archd_request request{.size = sizeof request, .file = "k.cu", .target = "sm_90"};
  if (ARCHD_FIND(archd_client_create)(nullptr, &client) != ARCHD_OK ||
      ARCHD_FIND(archd_batch_start)(client, &request, 1, nullptr, &batch) != ARCHD_OK ||
      ARCHD_FIND(archd_batch_image)(batch, 0, &image) != ARCHD_OK) {
    std::cerr << ARCHD_FIND(archd_last_error)();
  }
  ARCHD_FIND(archd_image_destroy)(image);
  ARCHD_FIND(archd_batch_destroy)(batch);
  ARCHD_FIND(archd_client_destroy)(client);
  std::cout << std::ifstream("/proc/self/maps").rdbuf();
}
