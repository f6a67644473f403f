// SPDX-License-Identifier: BSD-2-Clause
/*
 * A library that links the direct verb CALL. Like many a program it exports
 * nothing, so its hash table is empty and does not tell how much it imports.
 */
int CALL(void);

__attribute__((used)) static int (*const reference)(void) = CALL;
