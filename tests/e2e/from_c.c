/* The C header, used from C. */
#include <archd/archd.h>

/* Returns the error, or "". */
const char* LoadAndLaunchFromC(const char* file) {
  const char* const options[] = {"-DUNUSED=1", NULL};
  const archd_request request = {.size = sizeof request, .file = file, .options = options};
  const archd_launch launch = {.size = sizeof launch, .grid = {4}, .block = {256}};
  int count = 0;
  void* pointer = NULL;
  void* arguments[] = {&count, (void*)&pointer};
  const size_t sizes[] = {sizeof count, sizeof pointer};
  archd_client* client = NULL;
  archd_module* module = NULL;
  archd_kernel* kernel = NULL;

  archd_status status = archd_client_create(NULL, &client);
  if (status == ARCHD_OK) status = archd_load(client, &request, NULL, &module);
  if (status == ARCHD_OK) status = archd_module_kernel(module, "plain", &kernel);
  if (status == ARCHD_OK) status = archd_kernel_launch(kernel, &launch, arguments, sizes, 2);
  archd_client_destroy(client);
  archd_module_destroy(module);
  return status == ARCHD_OK ? "" : archd_last_error();
}
