#include "base/cuda_driver.h"
#include "base/memory.h"
#include "base/size.h"
#include "daemon/cli/checkup.h"
#include "kernels/cuda/grid.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MODULE_VERSION "/sys/module/nvidia/version"
#define NVIDIA_VENDOR "0x10de"
#define DISPLAY_CLASS "0x03"

struct word {
    char text[64];
};

/* Empty if the file cannot be read. */
static struct word read_word(const char *path)
{
    struct word word = {""};
    FILE *file = fopen(path, "re");
    if (file) {
        if (fscanf(file, "%63s", word.text) != 1) {
            word.text[0] = '\0';
        }
        fclose(file);
    }
    return word;
}

static bool card_is_fitted(void)
{
    glob_t devices = {0};
    glob("/sys/bus/pci/devices/*", 0, NULL, &devices);
    bool is_fitted = false;
    for (size_t index = 0; index < devices.gl_pathc && !is_fitted; index++) {
        char vendor[PATH_MAX];
        char class[PATH_MAX];
        snprintf(vendor, sizeof vendor, "%s/vendor", devices.gl_pathv[index]);
        snprintf(class, sizeof class, "%s/class", devices.gl_pathv[index]);
        is_fitted = !strcmp(read_word(vendor).text, NVIDIA_VENDOR) &&
                    !strncmp(read_word(class).text, DISPLAY_CLASS, strlen(DISPLAY_CLASS));
    }
    globfree(&devices);
    return is_fitted;
}

/* Reports the first node that cannot be used, and says whether there was one. */
static bool report_bad_node(struct checkup *checkup, enum finding finding)
{
    static const char *const nodes[] = {"/dev/nvidiactl", "/dev/nvidia-uvm"};
    for (size_t index = 0; index < COUNT_OF(nodes); index++) {
        if (access(nodes[index], R_OK | W_OK) == 0) {
            continue;
        }
        checkup_report(checkup, finding, "device nodes", "%s %s", nodes[index],
                       errno == ENOENT ? "is missing; run `nvidia-modprobe -u -c 0` as root, or "
                                         "start the container with --gpus all"
                                       : "is closed to this user; join the group that owns it");
        return true;
    }
    return false;
}

/* Only warnings, since the CPU works, and a container or a job may be meant to have no GPU. */
static void explain_absence(struct checkup *checkup, bool has_module)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!has_module && card_is_fitted()) {
        checkup_report(checkup, FINDING_WARNING, "driver",
                       "there is an NVIDIA GPU, but its driver is not loaded; install one for CUDA "
                       "12 or later, and reboot");
    } else if (has_module && !dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
        checkup_report(checkup, FINDING_WARNING, "driver",
                       "the kernel's module is loaded, but libcuda.so.1 is missing; install the "
                       "driver's libraries, or start the container with --gpus all");
    } else if (has_module && report_bad_node(checkup, FINDING_WARNING)) {
        return;
    } else if (visible) {
        checkup_report(checkup, FINDING_NOTE, "driver",
                       "no GPU is visible, and CUDA_VISIBLE_DEVICES is '%s'; unset it to see all",
                       visible);
    } else {
        checkup_report(checkup, FINDING_NOTE, "driver",
                       "no NVIDIA GPU was found, so batches are made on the CPU");
    }
}

/* Nothing short of this shows that the driver, the GPU and this build go together. */
static bool try_kernels(int device, struct error *error)
{
    cuda_context context = NULL;
    if (!cuda_check(cuda.primary_retain(&context, device), "start the GPU", error)) {
        error_append(error, "; see with nvidia-smi what uses it, and whether its compute mode is "
                            "exclusive");
        return false;
    }
    cuda_module module = NULL;
    bool has_loaded = cuda_check(cuda.context_set(context), "enter the GPU's context", error) &&
                      cuda_check(cuda.module_load(&module, cuda_image), "load the kernels", error);
    if (has_loaded) {
        cuda.module_unload(module);
    } else if (error->code != ERROR_MEMORY) {
        error_append(error, "; upgrade the driver, or build gpufeed with a CUDA toolkit that is no "
                            "newer than it and knows this GPU");
    }
    cuda.context_set(NULL);
    cuda.primary_release(device);
    return has_loaded;
}

static void check_gpu(struct checkup *checkup, int ordinal)
{
    char subject[24];
    snprintf(subject, sizeof subject, "GPU %d", ordinal);
    int device = 0;
    char name[128];
    size_t bytes = 0;
    struct error error;
    if (!cuda_check(cuda.device_get(&device, ordinal), "find the GPU", &error) ||
        !cuda_check(cuda.device_name(name, sizeof name, device), "name the GPU", &error) ||
        !cuda_check(cuda.device_memory(&bytes, device), "measure the GPU", &error)) {
        checkup_report(checkup, FINDING_FAULT, subject, "%s; see what nvidia-smi says of it",
                       error.message);
    } else if (!try_kernels(device, &error)) {
        /* A full GPU is a passing state, and a daemon may be serving from it. */
        checkup_report(checkup, error.code == ERROR_MEMORY ? FINDING_WARNING : FINDING_FAULT,
                       subject, "%s: %s", name, error.message);
    } else if (!cuda_exports_descriptors(ordinal)) {
        checkup_report(checkup, FINDING_WARNING, subject,
                       "%s cannot export memory as descriptors, so it gives no views and its "
                       "batches do not outlive the daemon; a newer driver may",
                       name);
    } else {
        checkup_report(checkup, FINDING_OK, subject, "%s, %s; the kernels load", name,
                       size_text(bytes).text);
    }
}

void checkup_gpus(struct checkup *checkup)
{
    const struct word version = read_word(MODULE_VERSION);
    bool has_module = *version.text;
    int count = 0;
    struct error error;
    if (!cuda_count_devices(&count, &error)) {
        /* A driver that is too old is never started, and that message has its own advice. */
        checkup_report(checkup, FINDING_FAULT, "driver", "%s%s", error.message,
                       strchr(error.message, ';') ? ""
                                                  : "; see whether nvidia-smi works, and reboot if "
                                                    "the driver was upgraded");
        if (has_module) {
            report_bad_node(checkup, FINDING_FAULT);
        }
        return;
    }
    if (!count) {
        explain_absence(checkup, has_module);
        return;
    }
    checkup_report(checkup, FINDING_OK, "driver", "%s%s%d GPU%s", version.text,
                   has_module ? ", with " : "", count, count > 1 ? "s" : "");
    if (!cuda_image_size) {
        checkup_report(checkup, FINDING_FAULT, "kernels",
                       "this gpufeed was built without nvcc, so it cannot use a GPU; install the "
                       "CUDA toolkit and build it again");
        return;
    }
    for (int ordinal = 0; ordinal < count; ordinal++) {
        check_gpu(checkup, ordinal);
    }
}
