// SPDX-License-Identifier: BSD-2-Clause
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "chart.h"
#include "load.h"

#define WIDTH 780
#define HEIGHT 330
#define LEFT 75
#define RIGHT 600
#define TOP 45
#define BOTTOM 295
/* The scale runs from 256 KiB, in steps of four times. */
#define LOWEST_BITS 18
#define STEPS 6

static double x_of(uint32_t tick)
{
	return LEFT + (double)(RIGHT - LEFT) * tick / TICKS;
}

static double y_of(double bytes)
{
	return BOTTOM - (BOTTOM - TOP) * fmax(log2(bytes) - LOWEST_BITS, 0) /
				(2 * STEPS);
}

static void draw_axes(FILE *svg)
{
	for (int step = 0; step <= STEPS; step++) {
		double bytes = ldexp(1, LOWEST_BITS + 2 * step),
		       y = y_of(bytes);

		fprintf(svg,
			"<path d='M%d %.0fH%d' stroke='#ddd'/><text x='%d' y='%.0f' text-anchor='end'>%g MiB</text>\n",
			LEFT, y, RIGHT, LEFT - 6, y + 4, ldexp(bytes, -20));
	}
	for (uint32_t tick = 0; tick <= TICKS; tick += 5 * TICKS_PER_SECOND)
		fprintf(svg,
			"<text x='%.0f' y='%d' text-anchor='middle'>%u s</text>\n",
			x_of(tick), BOTTOM + 20, tick / TICKS_PER_SECOND);
}

/* Gives where its label went, which is below @above. */
static double draw_series(FILE *svg, const struct series *series, double above)
{
	double label_y = fmax(y_of(series->bytes[TICKS - 1]) + 4, above + 15);

	fprintf(svg,
		"<polyline fill='none' stroke='%s' stroke-width='2' points='",
		series->colour);
	for (uint32_t tick = 0; tick < TICKS; tick++)
		fprintf(svg, "%.0f,%.0f ", x_of(tick),
			y_of(series->bytes[tick]));
	fprintf(svg, "'/>\n<text x='%d' y='%.0f' fill='%s'>%s</text>\n",
		RIGHT + 6, label_y, series->colour, series->name);
	return label_y;
}

static int highest_last_point_first(const void *left, const void *right)
{
	double a = ((const struct series *)left)->bytes[TICKS - 1];
	double b = ((const struct series *)right)->bytes[TICKS - 1];

	return (a < b) - (a > b);
}

static void draw_panel(FILE *svg, const char *title, struct panel panel)
{
	double label_y = 0;

	fprintf(svg, "<text x='%d' y='24' font-size='14'>%s: %s</text>\n", LEFT,
		title, panel.title);
	draw_axes(svg);
	qsort(panel.series, panel.count, sizeof(*panel.series),
	      highest_last_point_first);
	for (uint32_t i = 0; i < panel.count; i++)
		label_y = draw_series(svg, &panel.series[i], label_y);
}

void draw_chart(const char *path, const char *title, const struct panel *panels,
		uint32_t count)
{
	FILE *svg = fopen(path, "w");

	require(svg, path);
	fprintf(svg,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%u' font-family='sans-serif' font-size='13' fill='#333'>\n"
		"<rect width='100%%' height='100%%' fill='#fff'/>\n",
		WIDTH, count * HEIGHT);
	for (uint32_t i = 0; i < count; i++) {
		fprintf(svg, "<g transform='translate(0 %u)'>\n", i * HEIGHT);
		draw_panel(svg, title, panels[i]);
		fputs("</g>\n", svg);
	}
	fputs("</svg>\n", svg);
	require(!fclose(svg), path);
}
