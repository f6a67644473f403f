// SPDX-License-Identifier: BSD-2-Clause
/* The hns model has taken the name ioctl, and sends what is not its own here. */
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

int __real_ioctl(int fd, unsigned long number, ...);

int __real_ioctl(int fd, unsigned long number, ...)
{
	va_list arguments;
	void *argument;

	va_start(arguments, number);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	return (int)syscall(SYS_ioctl, fd, number, argument);
}
