// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * For test guests only: loading the module, and the parameters by which a test
 * steers and watches the device. The kernel runs one setter at a time.
 */
#include <linux/module.h>

#include "module.h"

enum state {
	ABSENT,
	PRESENT,
	RESETTING,
};

static const char *const state_names[] = { "absent", "present", "resetting" };
static const char *const generation_names[] = { "6.1", "2021", "5.10", "6.6" };

struct controls controls = {
	.generation = OPENEULER_6_6,
	.firmware_dca = true,
	.cqe_size = 64,
};

static struct device *parent; /* NULL while the module is loading. */
static enum state state;

#define CONTROL(name, type) module_param_named(name, controls.name, type, 0644)
CONTROL(paused, bool);
CONTROL(firmware_dca, bool);
CONTROL(firmware_failures, uint);
CONTROL(general_errors, uint);
CONTROL(method_delay_ms, uint);
CONTROL(cqe_size, uint);
CONTROL(dscp_priority, uint);
CONTROL(faults, uint);
CONTROL(dca_wqes, uint);
CONTROL(plain_wqes, uint);
CONTROL(aged_buffers, uint);

void count_fault(const char *what)
{
	controls.faults++;
	pr_warn_ratelimited(KBUILD_MODNAME ": fault: %s\n", what);
}

static void unplug(void)
{
	if (state != ABSENT)
		device_unplug();
	controls.resetting = false;
	state = ABSENT;
}

static int plug(void)
{
	int ret = device_plug(parent);

	if (!ret)
		state = PRESENT;
	return ret;
}

static int set_state(const char *value, const struct kernel_param *param)
{
	const int wanted = sysfs_match_string(state_names, value);

	if (wanted < 0 || !parent || (wanted == RESETTING && state == ABSENT))
		return -EINVAL;
	if (wanted == state)
		return 0;
	if (wanted == RESETTING) {
		contexts_begin_reset();
		state = RESETTING;
		return 0;
	}
	unplug();
	return wanted == PRESENT ? plug() : 0;
}

static int get_state(char *text, const struct kernel_param *param)
{
	return sprintf(text, "%s\n", state_names[state]);
}

static int set_generation(const char *value, const struct kernel_param *param)
{
	const int wanted = sysfs_match_string(generation_names, value);

	if (wanted < 0)
		return wanted;
	unplug();
	controls.generation = wanted;
	return parent ? plug() : 0;
}

static int get_generation(char *text, const struct kernel_param *param)
{
	return sprintf(text, "%s\n", generation_names[controls.generation]);
}

static int set_fatal_qp(const char *value, const struct kernel_param *param)
{
	struct qp *qp;
	u32 number;

	if (kstrtou32(value, 0, &number))
		return -EINVAL;
	mutex_lock(&device_mutex);
	qp = xa_load(&qps, number);
	if (qp)
		qp_fail(qp, IB_EVENT_QP_FATAL);
	mutex_unlock(&device_mutex);
	return qp ? 0 : -ENOENT;
}

module_param_call(state, set_state, get_state, NULL, 0644);
module_param_call(generation, set_generation, get_generation, NULL, 0644);
module_param_call(fatal_qp, set_fatal_qp, NULL, NULL, 0200);

/* This is all that libhns looks at to know its device. */
static ssize_t modalias_show(struct device *device,
			     struct device_attribute *attr, char *text)
{
	return sysfs_emit(
		text,
		"pci:v000019E5d0000A228sv000019E5sd00000000bc02sc00i00\n");
}
static DEVICE_ATTR_RO(modalias);

static int __init load(void)
{
	struct device *root = root_device_register(KBUILD_MODNAME);
	int ret;

	if (IS_ERR(root))
		return PTR_ERR(root);
	kernel_param_lock(THIS_MODULE);
	parent = root;
	ret = device_create_file(parent, &dev_attr_modalias) ?: plug();
	if (ret) {
		root_device_unregister(parent);
		parent = NULL;
	}
	kernel_param_unlock(THIS_MODULE);
	return ret;
}

static void __exit unload(void)
{
	kernel_param_lock(THIS_MODULE);
	unplug();
	root_device_unregister(parent);
	parent = NULL;
	kernel_param_unlock(THIS_MODULE);
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("A stand-in for an hns device with DCA, for testing libdca");
MODULE_LICENSE("Dual BSD/GPL");
