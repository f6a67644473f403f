// SPDX-License-Identifier: BSD-2-Clause
#include <math.h>
#include <stdio.h>

#include "chart.h"
#include "load.h"

#define WIDTH 760
#define HEIGHT 330
#define LEFT 70
#define RIGHT 600
#define TOP 45
#define BOTTOM 295
/* The scale runs from 1 MiB, in steps of four times. */
#define STEPS 5

static double x_of(uint32_t tick)
{
	return LEFT + (double)(RIGHT - LEFT) * tick / TICKS;
}

static double y_of(double bytes)
{
	return BOTTOM -
	       (BOTTOM - TOP) * fmax(log2(bytes) - 20, 0) / (2 * STEPS);
}

static void draw_axes(FILE *svg)
{
	for (uint32_t mib = 1; mib <= 1U << 2 * STEPS; mib *= 4) {
		double y = y_of(ldexp(mib, 20));

		fprintf(svg,
			"<path d='M%d %.0fH%d' stroke='#ddd'/><text x='%d' y='%.0f' text-anchor='end'>%u MiB</text>\n",
			LEFT, y, RIGHT, LEFT - 6, y + 4, mib);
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

void draw_chart(const char *path, const char *title,
		const struct series *series, uint32_t count)
{
	FILE *svg = fopen(path, "w");
	double label_y = 0;

	require(svg, path);
	fprintf(svg,
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='13' fill='#333'>\n"
		"<rect width='100%%' height='100%%' fill='#fff'/>\n"
		"<text x='%d' y='24' font-size='14'>%s</text>\n",
		WIDTH, HEIGHT, LEFT, title);
	draw_axes(svg);
	for (uint32_t i = 0; i < count; i++)
		label_y = draw_series(svg, &series[i], label_y);
	fputs("</svg>\n", svg);
	require(!fclose(svg), path);
}
