/* archd's client library: gets CUDA kernels for the device at hand, loads and launches them.
 *
 * Errors. A function that can fail returns an archd_status; archd_last_error() then has the
 * message. Nothing is printed, and the process is never ended.
 *
 * Structs. Set `size` to sizeof the struct and leave what you do not need zero. Later versions only
 * append members, so programs keep working without a rebuild.
 *
 * Ownership. Inputs are copied. Each handle that a function gives is destroyed by its
 * archd_*_destroy, in any order; destroying NULL does nothing. Strings live as long as the handle
 * they came from.
 *
 * Threads and fork. Every handle may be used from several threads at once. A client works in a
 * forked child; a batch that was started before the fork may not.
 *
 * The library links to no CUDA library, and starts the driver only when a device is needed.
 */
#ifndef ARCHD_ARCHD_H_
#define ARCHD_ARCHD_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum archd_status {
  ARCHD_OK = 0,
  ARCHD_INVALID = 1,     /* Wrong usage, unreadable input, or a launch past a limit. */
  ARCHD_COMPILE = 2,     /* The compiler rejected the source; the message holds its log. */
  ARCHD_UNSUPPORTED = 3, /* No toolkit suits this device, driver or request. */
  ARCHD_NOT_FOUND = 4,   /* No such kernel or variable; or not cached, in a cache-only load. */
  ARCHD_UNAVAILABLE = 5, /* The daemon cannot be reached. */
  ARCHD_DENIED = 6,      /* The daemon refuses the token. */
  ARCHD_LIMIT = 7,
  ARCHD_DEADLINE = 8,
  ARCHD_NO_DEVICE = 9,
  ARCHD_DRIVER = 10,
  ARCHD_INTERNAL = 11
} archd_status;

/* The message of this thread's last failure, until its next one. */
const char* archd_last_error(void);
const char* archd_version(void);

typedef struct archd_client archd_client;
typedef struct archd_batch archd_batch;
typedef struct archd_image archd_image;
typedef struct archd_module archd_module;
typedef struct archd_kernel archd_kernel;

/* The driver's own types: CUstream (or cudaStream_t), CUlibrary, CUkernel and CUfunction. */
struct CUstream_st;
struct CUlib_st;
struct CUkern_st;
struct CUfunc_st;

/* Clients ------------------------------------------------------------------------------------- */

/* `settings` is NULL, or pairs of name and value that end with NULL: {"server", "build:7433",
 * NULL}. They win over the environment. Creating a client contacts nobody. */
archd_status archd_client_create(const char* const* settings, archd_client** client);
void archd_client_destroy(archd_client* client);

/* Requests ------------------------------------------------------------------------------------ */

/* Lists end with NULL, and may be NULL. */
typedef struct archd_request {
  size_t size;
  const char* file;           /* The source file; or NULL, and then... */
  const char* source;         /* ...its text, */
  const char* name;           /* and what messages should call it. */
  const char* const* headers; /* In memory: name, text, name, text... Searched before any -I. */
  const char* const* options; /* In nvcc's or NVRTC's spelling, -I and -D among them. */
  const char* const* kernels; /* Templates to instantiate: "scale<float, 4>". */
  const char* const* link;    /* More sources for the module: names among `headers`, or files. */
  const char* compiler;       /* "auto", "nvrtc" or "nvcc". */
  const char* toolkit;        /* "12" or "12.9". */
  const char* needs;          /* "sm_80" (or newer), "sm_100f", "sm_90a", or a list of these. */
  const char* virtual_arch;   /* "compute_80": compile as this, whatever the device. */
  const char* target;         /* "sm_90a", "compute_80" or "8.6", in place of a device. */
  const char* driver;         /* With `target`: the CUDA version of the driver to suit, "12.4". */
  const void* embedded;       /* From archd_add_kernels: `file` and `link` are among its sources. */
} archd_request;

typedef struct archd_load_options {
  size_t size;
  int use_device; /* If 0, the device is the current context's, or else the first. */
  int device;
  int cache_only;      /* Fail with ARCHD_NOT_FOUND if the local cache lacks it. */
  uint32_t timeout_ms; /* 0 for the client's setting. */
} archd_load_options;

/* Starts to fetch `count` requests, and does not wait for the daemon. What the local cache lacks
 * goes there in one exchange. `options` may be NULL. */
archd_status archd_batch_start(archd_client* client, const archd_request* requests, size_t count,
                               const archd_load_options* options, archd_batch** batch);
/* Whether archd_batch_image would return at once, after waiting at most `wait_ms` for that. */
int archd_batch_ready(const archd_batch* batch, size_t index, uint32_t wait_ms);
/* The index of the request that is number `place` to finish, from 0. ARCHD_DEADLINE if none is
 * after `wait_ms`. */
archd_status archd_batch_finished(const archd_batch* batch, size_t place, uint32_t wait_ms,
                                  size_t* index);
/* Waits for one request, and gives its image or its own error. */
archd_status archd_batch_image(const archd_batch* batch, size_t index, archd_image** image);
/* Cancels what is still on its way. */
void archd_batch_destroy(archd_batch* batch);

/* One request, fetched and loaded. */
archd_status archd_load(archd_client* client, const archd_request* request,
                        const archd_load_options* options, archd_module** module);

/* Images: compiled code and what is known of it. None of this needs a GPU. --------------------- */

typedef struct archd_image_info {
  size_t size;
  const void* bytes; /* A fatbin of one entry. */
  size_t byte_count;
  const char* arch;     /* "sm_90a". */
  const char* origin;   /* "local", "server" or "compiled". */
  const char* compiler; /* "nvrtc", "nvcc" or "nvjitlink". */
  const char* toolkit;  /* "13.0". */
  const char* log;      /* The compiler's warnings. */
  int fallback;         /* No toolkit knows the device; this is older code that runs on it. */
  size_t kernel_count;
} archd_image_info;

typedef struct archd_kernel_info {
  size_t size;
  const char* symbol;
  const char* signature;
  const uint32_t* parameter_sizes;
  size_t parameter_count;
  uint32_t registers;    /* This and the next three are 0 for PTX. */
  uint32_t shared_bytes; /* Static. */
  uint32_t local_bytes;  /* Stack of each thread. */
  uint32_t spill_bytes;
  uint32_t largest_block; /* Threads. */
  /* For each parameter: 'f' floating point, 'i' an integer or pointer, 'b' a struct. Or empty. */
  const char* parameter_kinds;
} archd_kernel_info;

/* A dimension of 0 counts as 1, unless it is x. */
typedef struct archd_launch {
  size_t size;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_bytes; /* Dynamic. Above 48 KiB, archd opts in for you. */
  struct CUstream_st* stream;
  uint32_t cluster[3]; /* Zeros for none. */
  int cooperative;     /* For grid.sync(). */
  int dependent;       /* May start before the stream's previous kernel has finished. */
} archd_launch;

archd_status archd_image_get_info(const archd_image* image, archd_image_info* info);
/* `name` is what the source or the request calls the kernel, its signature, or its symbol. */
archd_status archd_image_find_kernel(const archd_image* image, const char* name, size_t* index);
archd_status archd_image_get_kernel(const archd_image* image, size_t index,
                                    archd_kernel_info* info);
/* ARCHD_INVALID if the launch would break a limit; the message says which, and by how much. */
archd_status archd_image_check_launch(const archd_image* image, size_t index,
                                      const archd_launch* launch);
void archd_image_destroy(archd_image* image);

/* Modules and kernels. They are tied to no context; where a call needs one and the thread has none,
 * the device's primary context is made current. ------------------------------------------------ */

/* For the device that the image was fetched for, or else the current one. */
archd_status archd_module_load(const archd_image* image, archd_module** module);
/* The driver puts a kernel on the device at its first use. This does it now for all of the
 * module's, if the current context is on the module's device. */
archd_status archd_module_prepare(archd_module* module);
/* Both belong to the module. */
const archd_image* archd_module_image(const archd_module* module);
archd_status archd_module_kernel(archd_module* module, const char* name, archd_kernel** kernel);
/* A __device__, __constant__ or __managed__ variable. `bytes` may be NULL. */
archd_status archd_module_variable(const archd_module* module, const char* name, uint64_t* address,
                                   size_t* bytes);
struct CUlib_st* archd_module_handle(const archd_module* module);
void archd_module_destroy(archd_module* module);

/* `arguments` point to the values and `sizes` are their sizes, which must be the kernel's. */
archd_status archd_kernel_launch(archd_kernel* kernel, const archd_launch* launch,
                                 void* const* arguments, const size_t* sizes, size_t count);
archd_status archd_kernel_get_info(const archd_kernel* kernel, archd_kernel_info* info);
/* Where a launch from this thread would run. */
archd_status archd_kernel_device(const archd_kernel* kernel, int* device);
/* The same for a launch on `stream`, which may be another device's. */
archd_status archd_kernel_stream_device(const archd_kernel* kernel, struct CUstream_st* stream,
                                        int* device);
struct CUkern_st* archd_kernel_handle(const archd_kernel* kernel);
/* In the current context. */
archd_status archd_kernel_function(const archd_kernel* kernel, struct CUfunc_st** function);
/* How many blocks of such a launch one multiprocessor, or how many clusters the device, runs at
 * once. */
archd_status archd_kernel_active_blocks(archd_kernel* kernel, const archd_launch* launch,
                                        int* blocks);
archd_status archd_kernel_active_clusters(archd_kernel* kernel, const archd_launch* launch,
                                          int* clusters);
/* The block size with the best occupancy, and the smallest grid that fills the device with it. */
archd_status archd_kernel_best_block(archd_kernel* kernel, uint32_t shared_bytes, int* block,
                                     int* grid);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif /* ARCHD_ARCHD_H_ */
