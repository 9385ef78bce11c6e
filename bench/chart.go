package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

// chart draws a bar for each ratio of CPU, start and memory that has a target, on a logarithmic scale, as SVG.
func (r *results) chart() []byte {
	const left, width, top, pitch, decades = 290, 480, 56, 20, 2
	rows := slices.DeleteFunc(slices.Clone(r.order), func(m measure) bool {
		return m.target == 0 || m.table != cpuTable && m.table != footprintTable || r.ratio(m) == 0
	})
	slices.SortStableFunc(rows, func(a, b measure) int { return slices.Index(tables(), a.table) - slices.Index(tables(), b.table) })
	x := func(ratio float64) float64 { return left + width*min(max(math.Log10(ratio), 0), decades)/decades }
	bottom := top + pitch*len(rows)
	var svg bytes.Buffer
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`, left+width+50, bottom+30)
	add(`<rect width="100%%" height="100%%" fill="white"/>`)
	add(`<text x="%d" y="22" font-size="14">Times less than kube-apiserver plus etcd</text>`, left)
	add(`<text x="%d" y="40" fill="#555">CPU, unless a row says otherwise. A black mark is the target, and orange misses it.</text>`, left)
	for _, tick := range []float64{1, 2, 5, 10, 20, 50, 100} {
		add(`<path d="M%.1[1]f %[2]dV%[3]d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%[5]g</text>`, x(tick), top, bottom, bottom+16, tick)
	}
	for i, m := range rows {
		ratio, y, colour := r.ratio(m), top+pitch*i, "#1f6feb"
		if ratio < m.target {
			colour = "#ea7a1f"
		}
		add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+14, html.EscapeString(m.name))
		add(`<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, left, y+3, x(ratio)-left, colour)
		add(`<path d="M%.1f %dv18" stroke="black" stroke-width="2"/>`, x(m.target), y+1)
		add(`<text x="%.1f" y="%d">%s</text>`, x(max(ratio, m.target))+6, y+14, number(ratio))
	}
	add(`</svg>`)
	return svg.Bytes()
}

func (r *results) ratio(m measure) float64 {
	return m.ratio(r.values[m][keelsonSide], r.values[m][referenceSide])
}
