/* SPDX-License-Identifier: BSD-2-Clause */
/**
 * @file
 * @brief The version of the headers and of the library.
 */
#ifndef LIBDCA_RDMA_VERSION_H
#define LIBDCA_RDMA_VERSION_H

#include <libdca/api.h>

#define DCA_VERSION_MAJOR 1 /**< Changes when the ABI breaks. */
#define DCA_VERSION_MINOR 2 /**< Changes when the API grows. */
#define DCA_VERSION_PATCH 0 /**< Changes with each fix. */

/**
 * @brief Get the version of the library in use.
 *
 * Thread-safe. Never blocks.
 *
 * @return A static string, "MAJOR.MINOR.PATCH".
 */
DCA_API const char *dca_version(void);

#endif
