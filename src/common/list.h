/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A circular intrusive list. A node can leave without knowing its list, which
 * <sys/queue.h> does not allow for a tail queue; musl lacks that header too.
 */
#ifndef DCA_COMMON_LIST_H
#define DCA_COMMON_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define container_of(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct list {
	struct list *next, *prev;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): @node is declared, not used. */
#define list_for_each(node, head)                              \
	for (struct list *node = (head)->next; node != (head); \
	     node = node->next)

/* The body may take @node off the list. */
#define list_for_each_safe(node, head)                              \
	for (struct list *node = (head)->next, *next_ = node->next; \
	     node != (head); node = next_, next_ = node->next)
/* NOLINTEND(bugprone-macro-parentheses) */

#define list_first(head, type, member) container_of((head)->next, type, member)

static inline void list_init(struct list *list)
{
	list->next = list;
	list->prev = list;
}

/* Of a node: whether it is on no list. */
static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline bool list_has_several(const struct list *head)
{
	return head->next != head->prev;
}

static inline void list_add(struct list *head, struct list *node)
{
	node->next = head->next;
	node->prev = head;
	head->next->prev = node;
	head->next = node;
}

static inline void list_add_tail(struct list *head, struct list *node)
{
	list_add(head->prev, node);
}

/* Harmless on a node that is on no list. */
static inline void list_remove(struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	list_init(node);
}

/* Moves every node of @from to @head, which is empty. */
static inline void list_splice(struct list *head, struct list *from)
{
	list_add_tail(from, head);
	list_remove(from);
}

static inline void list_move(struct list *head, struct list *node)
{
	list_remove(node);
	list_add(head, node);
}

static inline void list_move_tail(struct list *head, struct list *node)
{
	list_remove(node);
	list_add_tail(head, node);
}

#endif
